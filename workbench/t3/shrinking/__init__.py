"""What may be dropped from a T3 database, and the proof that the rest is the same."""
