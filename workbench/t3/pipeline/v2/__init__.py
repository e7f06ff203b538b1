"""T3 Code's second generation: whole entities in the shared log, and bounded reads of them."""
