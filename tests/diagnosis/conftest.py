import json
import random
import sqlite3
from contextlib import closing

import pytest


class Maker:
    """Small databases of programs that the workbench has never heard of."""

    def __init__(self, folder):
        self.path, self.random = folder / "app état.db", random.Random(7)

    def text(self, size):
        return self.random.randbytes(size // 2).hex()

    def __call__(self, schema="", **tables):
        with closing(sqlite3.connect(self.path)) as db, db:
            db.executescript(f"PRAGMA synchronous = OFF; {schema}")
            for table, rows in tables.items():
                rows = [[json.dumps(v) if type(v) in (dict, list) else v for v in r] for r in rows]
                marks = ", ".join("?" * len(rows[0]))
                db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        return self.path


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path)
