import sqlite3
import sys
from contextlib import closing
from textwrap import dedent

import pytest

from workbench import record

NOTES = """
CREATE TABLE notes (id INTEGER PRIMARY KEY, owner INT, score INT, body TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
INSERT INTO notes SELECT i, i % 100, (i * 7919) % 1009, 'note ' || i FROM n;
"""
OPENING = "import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1], isolation_level=None)\n"


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "my notés.sqlite")) as db:
        db.executescript(NOTES)
    return path


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "kept é"


@pytest.fixture
def keep(database, folder):
    """Records Python that has the notes open as `db`, into `folder`."""

    def run(code, schema="", python=sys.executable):
        with closing(sqlite3.connect(database)) as db:
            db.executescript(schema)
        return record([python, "-c", OPENING + dedent(code), database], keep=folder)

    return run


@pytest.fixture
def lookups(keep, folder):
    keep("""
        for owner in range(20):
            db.execute("SELECT body FROM notes WHERE owner = ? ORDER BY id", [owner]).fetchall()
            db.execute("INSERT INTO notes VALUES (NULL, ?, 0, 'secret')", [owner])
    """)
    return folder
