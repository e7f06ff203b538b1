"""What goes in: synthetic conversations, published fixtures, and logs read from files."""
