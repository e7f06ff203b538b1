"""What storing an event costs in SQL."""
