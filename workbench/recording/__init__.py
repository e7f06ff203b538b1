"""Someone else's program: starting it under the SQL probe, and reading what it ran."""
