"""Every rule of v2, as a workload, a counter and a pass condition."""
