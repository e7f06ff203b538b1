"""A smaller copy of any SQLite file, which is verified before it appears."""
