"""Faults that T3 has had, and the rules that keep them out."""
