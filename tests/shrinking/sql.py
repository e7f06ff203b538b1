"""Reading and changing a file behind the workbench's back."""

import sqlite3
from contextlib import closing


def ask(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def change(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {script}")
    return path
