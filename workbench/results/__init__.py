"""One tidy table for every measurement, and what can be concluded from it."""
