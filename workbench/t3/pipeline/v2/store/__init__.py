"""Events become rows: the tables, item positions, and the write path."""
