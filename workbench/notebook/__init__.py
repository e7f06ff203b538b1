"""Entry points for Jupyter: the explorer and the cell magic."""
