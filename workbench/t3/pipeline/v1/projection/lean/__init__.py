"""Our own projection design. It writes the rows that `routed` writes, for less."""
