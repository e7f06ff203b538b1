"""The report: a page on a run of studies."""
