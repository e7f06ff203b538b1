"""T3 Code's first generation: events, projections, command model and wire shapes."""
