"""The SQLite engine and the event log."""
