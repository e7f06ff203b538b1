"""Whole pages: the report on a run, and the history of many."""
