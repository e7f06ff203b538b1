"""What a server costs when it starts, and when nobody uses it."""
