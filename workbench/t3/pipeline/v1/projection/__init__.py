"""Events become rows. `variants` assembles the projectors into T3's three designs."""
