"""What the workbench knows of SQLite. Nothing is imported here: the probe loads only `text`."""
