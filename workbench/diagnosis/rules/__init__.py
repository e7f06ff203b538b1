"""Each module here lists its `RULES`, which hold for any SQLite file."""
