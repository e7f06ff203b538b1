"""Workload × variant × probes → results: what a study is, and how a sweep runs it."""
