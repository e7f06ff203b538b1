"""What is inside a table's rows: JSON paths, repeats, groups, and rows that are dead."""
