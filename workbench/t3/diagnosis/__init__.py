"""What T3's schema adds to a diagnosis: its events, threads and projectors."""
