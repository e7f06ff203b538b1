"""Instruments that watch real work and restore what they touched. None knows the pipeline."""
