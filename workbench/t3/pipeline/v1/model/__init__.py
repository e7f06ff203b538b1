"""The command model: what a server keeps in memory so that it can decide without reading SQL."""
