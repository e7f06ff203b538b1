"""Counts a Python program's SQL, sharing neither code nor method with the workbench's probe.

`sqlite3.connect` returns a subclass, whose cursors note each statement and each fetched row in the
file `COUNTS`. A script's statements are those that SQLite's own `complete_statement` finds.
"""

import functools
import json
import os
import sqlite3
import sqlite3.dbapi2

_log = os.open(os.environ["COUNTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_connect = sqlite3.connect


def note(**entry):
    os.write(_log, f"{json.dumps(entry)}\n".encode())


class CountingCursor(sqlite3.Cursor):
    def execute(self, sql, *values):
        note(sql=sql)
        return super().execute(sql, *values)

    def executemany(self, sql, values):
        note(sql=sql)
        return super().executemany(sql, values)

    def executescript(self, script):
        sql = ""
        for piece in script.split(";"):
            if sqlite3.complete_statement(sql := f"{sql}{piece};"):
                note(sql=sql)
                sql = ""
        return super().executescript(script)

    def __next__(self):
        row = super().__next__()
        note(rows=1)
        return row

    def fetchone(self):
        row = super().fetchone()
        note(rows=int(row is not None))
        return row

    def fetchmany(self, *size, **named):
        rows = super().fetchmany(*size, **named)
        note(rows=len(rows))
        return rows

    def fetchall(self):
        rows = super().fetchall()
        note(rows=len(rows))
        return rows


class CountingConnection(sqlite3.Connection):
    def cursor(self, factory=sqlite3.Cursor):
        return super().cursor(counting(factory, CountingCursor))

    def execute(self, *arguments):
        return self.cursor().execute(*arguments)

    def executemany(self, *arguments):
        return self.cursor().executemany(*arguments)

    def executescript(self, script):
        return self.cursor().executescript(script)


@functools.cache
def counting(theirs, ours):
    """Ours comes between the program's own subclass and `sqlite3`, so it sees what SQLite gets."""
    return ours if issubclass(ours, theirs) else type(theirs.__name__, (theirs, ours), {})


def connect(*arguments, factory=sqlite3.Connection, **options):
    return _connect(*arguments, factory=counting(factory, CountingConnection), **options)


sqlite3.connect = sqlite3.dbapi2.connect = connect
