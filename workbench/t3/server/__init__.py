"""Starting T3's real server, playing conversations through it, and counting what it does."""
