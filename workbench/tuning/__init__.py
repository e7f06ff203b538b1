"""Replays a recording with and without a change, to find a fix and to prove it."""
