"""Workload × variant × probes → results. `catalog` lists the studies and `sweep` runs them."""

import time

# No user's variant can have been imported before this.
IMPORTED_NS = time.time_ns()
