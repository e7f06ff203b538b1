"""Do two command models decide the same? `check` finds out, and `study` reports it."""
