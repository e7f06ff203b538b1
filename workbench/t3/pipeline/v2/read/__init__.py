"""Rows become a thread, a window on it, or a sidebar row."""
