"""Someone's own event log: a T3 database or JSON Lines, gzipped or not. It is only ever read."""
