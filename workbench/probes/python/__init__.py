"""Watches every use of `sqlite3` in this process. It needs only the standard library, because
`workbench record` loads it into programs that do not have the workbench.

Two instruments work together. Wrappers on the cursor's methods see each call with its caller and
its rows. SQLite's own trace sees each statement run, however it was started, with its counters.
"""
