"""What a v2 client is sent: stripped items, bounded snapshots, pages and streams."""
