import sqlite3
from contextlib import closing

import pytest

from workbench.sqlite.schema import ForeignKey, Key, read_schema

SCRIPT = """
CREATE TABLE Parent (id INTEGER PRIMARY KEY, rowid TEXT, twice AS (id * 2));
CREATE TABLE child (a, b, up REFERENCES parent ON DELETE CASCADE, PRIMARY KEY (b, a)) WITHOUT ROWID;
CREATE TABLE named (name TEXT PRIMARY KEY);
CREATE UNIQUE INDEX "odd (one" ON child (substr(a, 1, 2) DESC, up COLLATE nocase) WHERE (b > 1);
CREATE VIEW seen AS SELECT a FROM child INDEXED BY "odd (one" WHERE b > 1;
CREATE TRIGGER noted AFTER DELETE ON PARENT BEGIN SELECT 1; END;
CREATE TABLE near_rowids (id);
PRAGMA writable_schema = ON;
INSERT INTO sqlite_master VALUES ('table', 'near', 'near', 0,
    'CREATE VIRTUAL TABLE near USING vec0(v)');
PRAGMA writable_schema = RESET;
"""


@pytest.fixture(params=[str, bytes])
def schema(request):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCRIPT)
        db.text_factory = request.param
        yield read_schema(db)
        assert db.text_factory is request.param


def test_tables_know_how_their_rows_are_found(schema):
    found = {n: (t.has_rowids, t.rowid_alias, t.rowid_name) for n, t in schema.tables.items()}
    assert found["Parent"] == (True, "id", "_rowid_")
    assert found["child"] == (False, None, None)
    assert found["named"] == (True, None, "rowid")
    assert [column.name for column in schema.find("CHILD").primary_key] == ["b", "a"]
    assert schema.find("parent").stored_columns == ["id", "rowid"]


def test_an_index_has_its_expressions_collations_and_condition(schema):
    index = schema.indexes["odd (one"]
    assert index.keys == (Key(None, True, "BINARY", "substr(a, 1, 2)"), Key("up", False, "NOCASE"))
    assert [key.column for key in index.row_keys] == ["b", "a"]
    assert (index.is_unique, index.where) == (True, "(b > 1)")
    assert schema.required_indexes() == {"ODD (ONE"}


def test_links_and_triggers_belong_to_their_tables(schema):
    assert schema.tables["child"].foreign_keys == (ForeignKey(("up",), "parent", (), "CASCADE"),)
    assert [trigger.name for trigger in schema.tables["Parent"].triggers] == ["noted"]


def test_a_table_whose_module_is_missing_is_listed_with_its_shadows(schema):
    near = schema.virtual_tables["near"]
    assert (near.module, near.columns, schema.shadows_of("near")) == ("VEC0", (), ["near_rowids"])
