"""Each module here lists its `RULES`, which turn the facts about a T3 file into findings."""
