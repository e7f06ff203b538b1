"""A log with the same events, structure and sizes as another, and none of its content."""
