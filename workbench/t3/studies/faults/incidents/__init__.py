"""Reported incidents and their fixes. `cases` pairs them, and `study` reports on them."""
