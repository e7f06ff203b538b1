"""What a v1 client receives: snapshots read from the tables, and events, both slimmed."""
