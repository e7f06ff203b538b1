"""What T3's studies and its diagnosis share: fixtures, readings, and designs to compare."""
