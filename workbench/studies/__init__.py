"""Workload × variant × probes → results. `catalog` lists the studies and `sweep` runs them."""
