"""What clients download."""
