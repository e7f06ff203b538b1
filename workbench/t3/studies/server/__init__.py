"""What T3's real server costs, at any commit."""
