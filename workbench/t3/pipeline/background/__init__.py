"""What a v2 server and its client do unasked: start-up, settlement, the relay and navigation."""
