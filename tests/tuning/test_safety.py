"""No advice may harm what the recording did not run."""

import json
import sqlite3
from contextlib import closing

import pytest

from workbench import try_fix, tune

LOG = "CREATE TABLE log (id INTEGER PRIMARY KEY, a, b, c COLLATE NOCASE);"
WRITES = """
    for n in range(30):
        db.execute("INSERT INTO log (id, a, b, c) VALUES (?, ?, ?, ?)", [n] * 4)
        db.execute("SELECT 1").fetchall()  # or they could share a transaction
"""
HOSTILE = [None, "", "now", "{", "[1]", '{"u": {}}', b"\xff", -(2**63), 1e308, "x" * 60_000] * 2


def indexes(**keys):
    return "".join(f"CREATE INDEX {name} ON log {each};" for name, each in keys.items())


def test_a_delete_that_met_no_row_is_not_taken_for_harmless(keep, folder):
    keep(f"""
    db.execute("{LOG}")
    db.execute("INSERT INTO log (a) SELECT owner FROM notes")
    for n in range(20):
        db.execute("SELECT count(*) FROM log WHERE a = ?", [n]).fetchall()
    """)
    index = "CREATE INDEX by_a ON log (a)"
    assert tune(folder, index).changes[0].recommended
    (proof,) = tune(folder, f"DELETE FROM log WHERE a < 50; {index}").changes
    assert not proof.recommended and "met no row" in proof.risks[0]
    (proof,) = tune(folder, "DELETE FROM notes WHERE owner = 1").changes
    assert proof.identical is False and not proof.risks


def test_an_unread_index_is_priced_and_never_advised(cli, keep, folder):
    keep(WRITES, LOG + indexes(by_a="(a)", by_b="(b)"))
    found = tune(folder)
    assert (found.sql, found.changes, found.advice) == ("", (), [])
    assert {each.index for each in found.unread} == {"by_a", "by_b"}
    assert all(e.present.wal_bytes - e.absent.wal_bytes >= 30 * 4096 for e in found.unread)
    for shown in (str(found), found.to_markdown(), found._repr_html_()):
        assert "written, and not read in this recording" in shown and "by_a" in shown
        assert "DROP" not in shown and "Recommended" not in shown
    document = cli("tune", folder, "--json").out
    assert len(json.loads(document)["unread"]) == 2 and "DROP" not in document


@pytest.mark.parametrize(
    ("old", "other", "is_served"),
    [
        ("(a)", '("A" ASC)', True),
        ("(a)", "(a, id, b)", True),
        ("(c)", "(c COLLATE nocase)", True),
        ("(lower(a)) WHERE b > 0", '(LOWER("a")) where b>0', True),
        ("(a)", "(a, b)", False),  # WHERE a = ? ORDER BY id
        ("(a)", "(a DESC)", False),  # ORDER BY a, id
        ("(a, b)", "(b, a)", False),
        ("(a, b DESC)", "(a, b)", False),
        ("(a)", "(a COLLATE NOCASE)", False),
        ("(c)", "(c COLLATE BINARY)", False),
        ("(a)", "(a) WHERE b > 0", False),
        ("(a) WHERE b > 0", "(a)", False),
        ("(lower(a))", "(upper(a))", False),
        ("(a || 'x')", "(a || 'X')", False),
    ],
)
def test_a_drop_needs_another_index_that_does_all_its_work(old, other, is_served, keep, folder):
    keep(WRITES, LOG + indexes(old=old, other=other))
    [proof] = tune(folder, "DROP INDEX old").changes
    assert proof.identical and proof.after.beats(proof.before)
    assert (proof.recommended, bool(proof.risks)) == (is_served, not is_served)
    assert tune(folder).sql.count("DROP INDEX") == is_served


def test_of_duplicates_one_stays(keep, folder):
    keep(WRITES, LOG + indexes(one="(a)", two="(a)", three="(a)"))
    assert tune(folder).sql.count("DROP INDEX") == 2
    drops = ["DROP INDEX one", "DROP INDEX two", "DROP INDEX three"]
    assert tune(folder, drops).sql.count("DROP INDEX") < 3
    assert tune(folder, ";".join(drops)).sql == ""


def test_a_unique_index_outlasts_its_plain_duplicate(keep, folder):
    keep(WRITES, LOG + "CREATE UNIQUE INDEX only ON log (a);" + indexes(plain="(a)"))
    assert [each.sql for each in tune(folder).advice] == ["DROP INDEX plain"]
    assert "unique" in tune(folder, "DROP INDEX only").changes[0].risks[0]


def test_an_index_that_the_program_makes_is_judged_too(keep, folder):
    schema = LOG + indexes(one="(a)", two="(a)", by_b="(b)")
    keep(f"\n    db.executescript({schema!r}){WRITES}    db.execute('DROP TABLE log')")
    found = tune(folder, ["DROP INDEX by_b", "DROP INDEX one"])
    assert [each.sql for each in found.advice] == ["DROP INDEX one"]


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE VIEW v AS SELECT * FROM log indexed /**/ by [ONE] WHERE a > 5",
        "CREATE TRIGGER t AFTER DELETE ON notes BEGIN SELECT 1 FROM log INDEXED BY one; END",
        "SELECT * FROM log INDEXED BY 'one' WHERE 0",
    ],
)
def test_an_index_in_indexed_by_is_never_offered(sql, keep, folder):
    is_recorded = sql.startswith("SELECT")
    code = WRITES + (f"    db.execute({sql!r})" if is_recorded else "")
    keep(code, LOG + indexes(one="(a)", two="(a)") + ("" if is_recorded else sql))
    found = tune(folder)
    assert [each.sql for each in found.advice] == ["DROP INDEX two"] and not found.unread
    assert "INDEXED BY" in tune(folder, "DROP INDEX one").changes[0].risks[0]


def refuses_a_row(schema):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(schema)
        try:
            db.executemany("INSERT INTO log (a, b) VALUES (?1, ?1)", [[v] for v in HOSTILE])
        except sqlite3.Error:
            return True
    return False


@pytest.mark.parametrize(
    "change",
    [
        *(
            indexes(i=keys)
            for keys in (
                "(json_extract(a, '$.u'))",
                "(a ->> 'u')",
                "(a -> '$.u')",
                "(json_array_length(a))",
                "(abs(a))",
                "(date(a))",
                "(strftime('%Y', a))",
                "(b) WHERE json_type(a) = 'array'",
                "(b) WHERE 'x' LIKE a",
                "(a ->> 'u') WHERE json_valid(a) OR b IS NOT NULL",
                "(a || '{' ->> 'u') WHERE json_valid(a)",
                "(json_extract(a, '$.u[x')) WHERE json_valid(a)",
                "(CASE WHEN json_valid(a) THEN 1 ELSE a ->> 'u' END)",
                "(iif(json_valid(a), 1, a ->> 'u'))",
                "(lower(trim(a)), substr(b, 1, 3) DESC, CAST(a AS INT) + 1)",
                "(a ->> 'u') WHERE json_valid(a)",
                "(b) WHERE json_valid(a) AND json_extract(a, '$.u[0]') > 1",
                "(CASE WHEN json_valid(a) THEN json_extract(a, '$.u') END)",
                "(iif(json_valid(a), a ->> 'u', NULL))",
                "(b) WHERE a LIKE 'x%' AND b IN (1, 2)",
            )
        ),
        "CREATE UNIQUE INDEX i ON log (a)",
        "CREATE UNIQUE INDEX i ON log (a, id)",
        "ALTER TABLE log ADD u AS (a ->> 'u')",
        "ALTER TABLE log ADD u AS (lower(a))",
        "ALTER TABLE log ADD u CHECK (a <> '')",
        "CREATE TRIGGER t BEFORE INSERT ON log BEGIN SELECT RAISE(ABORT, 'no'); END",
    ],
)
def test_a_change_is_called_risky_exactly_if_it_refuses_some_row(change, database):
    with closing(sqlite3.connect(database)) as db:
        db.executescript(LOG)
    trial = try_fix(database, "SELECT 1", index=change)
    assert bool(trial.risks) == refuses_a_row(LOG + change) == ("Not recommended" in str(trial))


def lookups_by(expression, guard=""):
    query = f"SELECT id FROM docs WHERE {guard}{expression} = ?"
    return f"for n in range(9): db.execute({query!r}, [n]).fetchall()"


def docs(constraint=""):
    return f"""CREATE TABLE docs (id INTEGER PRIMARY KEY, n, doc {constraint});
        INSERT INTO docs SELECT id, score, json_object('u', owner) FROM notes"""


@pytest.mark.parametrize("key", ["json_extract(doc, '$.u')", "doc ->> 'u'", "abs(n)", "date(n)"])
def test_an_index_that_can_fail_is_priced_and_never_advised(key, keep, folder):
    keep(lookups_by(key), docs())
    found = tune(folder)
    [unsafe] = found.unsafe
    assert (unsafe.index, found.sql) == (key, "") and unsafe.present.beats(unsafe.absent)
    assert "CREATE INDEX" not in str(found) and "later writes" in str(found)
    [proof] = tune(folder, f"CREATE INDEX i ON docs ({key})").changes
    assert proof.identical and proof.risks and not proof.recommended


@pytest.mark.parametrize(
    ("constraint", "guard"),
    [("", "json_valid(doc) AND "), ('CHECK ((JSON_VALID("doc") OR "doc" IS NULL))', "")],
)
def test_a_guarded_json_index_is_advised_and_refuses_nothing(
    constraint, guard, keep, folder, database
):
    keep(lookups_by("json_extract(doc, '$.u')", guard), docs(constraint))
    advice = tune(folder).sql
    assert "json_extract(doc, '$.u')" in advice
    with closing(sqlite3.connect(database)) as db:
        write = "INSERT OR IGNORE INTO docs (doc) VALUES (?)", [[each] for each in HOSTILE]
        accepted = db.executemany(*write).rowcount
        db.executescript(advice)
        assert db.executemany(*write).rowcount == accepted > 0


@pytest.mark.parametrize("name", ["mine", "lower"])
def test_an_index_on_the_programs_own_function_is_not_advised(name, keep, folder):
    define = f"db.create_function({name!r}, 1, abs, deterministic=True)\n"
    keep(define + lookups_by(f"{name}(n)"), docs())
    assert tune(folder).sql == tune(folder, f"CREATE INDEX i ON docs ({name}(n))").sql == ""


@pytest.mark.parametrize(
    "change", ["DROP TRIGGER t", "DROP VIEW v", "PRAGMA ignore_check_constraints = ON"]
)
def test_a_gain_does_not_excuse_what_else_a_change_removes(change, keep, folder):
    schema = "CREATE VIEW v AS SELECT 1; CREATE TRIGGER t AFTER DELETE ON notes BEGIN SELECT 1; END"
    keep("db.execute('SELECT id FROM notes WHERE owner = 1').fetchall()", schema)
    [proof] = tune(folder, f"CREATE INDEX i ON notes (owner); {change}").changes
    assert proof.after.beats(proof.before) and len(proof.risks) == 1 and not proof.recommended


@pytest.mark.parametrize("reading", ["fetchall()", "fetchone()", "fetchmany(1); db.commit()"])
def test_a_renamed_column_is_an_altered_answer(reading, keep, folder, database):
    query = "SELECT id AS last FROM notes ORDER BY id + 0 DESC"
    keep(f"rows = db.execute({query!r}); rows.{reading}")
    for name, identical in (("last", True), ("LAST", False), ("id", False)):
        new = f"SELECT id AS {name} FROM notes ORDER BY id DESC"
        assert tune(folder, rewrites={query: new}).changes[0].identical is identical
        trial = try_fix(database, query, rewrite=new)
        assert (trial.same_rows, trial.identical) == (True, identical)


@pytest.mark.parametrize("module", ["fts3(body", "fts4(body", "fts5(body"])
@pytest.mark.parametrize("content", ["", ", content=''", ", content='notes'"])
def test_a_full_text_index_is_compared_by_what_it_holds(module, content, keep, folder):
    content = "" if "3" in module else content
    code = """
        for n in range(1, 9):
            db.execute("INSERT INTO found (rowid, body) VALUES (?, ?)", [n, f"note {n}"])
    """
    fill = "INSERT INTO found (rowid, body) SELECT id, body FROM notes WHERE id = "
    keep(code, f"CREATE VIRTUAL TABLE found USING {module}{content}); {fill}50; {fill}51")
    assert tune(folder, "INSERT INTO found (found) VALUES ('optimize')").changes[0].identical
    for values in ("VALUES (?, upper(?) || 'x')", "VALUES (9 - ?, ?)"):
        [proof] = tune(folder, rewrites={"VALUES (?, ?)": values}).changes
        assert "the contents of found" in proof.altered
