"""What the server keeps in memory, and whether keeping less is safe."""
