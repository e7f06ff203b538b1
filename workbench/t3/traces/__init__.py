"""T3's `server.trace.ndjson`: where the time went, what slows, and the SQL under it."""
