"""Prints a results file as the committed baseline: only what is the same on every machine."""

import sys
from dataclasses import replace

from workbench import Results

if __name__ == "__main__":
    results = Results.load(sys.argv[1])
    rows = tuple(row for row in results.rows if row.kind == "exact")
    print(replace(results, rows=rows, notes=()).to_json(), end="")
