"""Workload × variant × probes → results: what a study is, and how a sweep runs it."""

import time

# No user's variant can have been imported before this.
IMPORTED_NS = time.time_ns()
