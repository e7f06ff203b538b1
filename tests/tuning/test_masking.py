"""No value is shown unless it is asked for."""

import sqlite3
from contextlib import closing

import pytest

from workbench import try_fix, tune
from workbench.base.errors import InputError

MARKERS = ("zqmarker", "86753091", "7a716d")


def assert_clean(*texts):
    assert [(m, text) for text in texts for m in MARKERS if m in text.lower()] == []


def every_form(found):
    frame = found.to_frame().to_csv()
    labels = " ".join(each.get_text() for each in found.plot().axes[0].get_yticklabels())
    shown = str(found), found.sql, found.to_markdown(), found.to_json(), found._repr_html_()
    return *shown, frame, labels


@pytest.mark.parametrize(
    "test", ["instr(body, 'zqmarker')", "max(score, 86753091)", "instr(body, 'zq''zqmarker')"]
)
def test_advice_with_a_value_is_masked_and_does_nothing_if_pasted(
    test, cli, keep, folder, database
):
    query = f"SELECT id FROM notes WHERE {test} = ?"
    keep(f"for n in range(1, 9): db.execute({query!r}, [n]).fetchall()")
    found = tune(folder)
    assert_clean(*every_form(found))
    assert found.advice[0].hides_values and "--show-values" in found.sql
    shown = tune(folder, show_values=True)
    assert test in shown.sql and test in cli("tune", folder, "--show-values").out
    assert_clean(shown.sql.partition(" ON ")[0], *shown.changes[0].statements[0].plan_after)
    with closing(sqlite3.connect(database)) as db:
        db.executescript(found.sql)
        with pytest.raises(sqlite3.OperationalError):
            db.execute(found.advice[0].sql)
        assert db.execute("PRAGMA index_list(notes)").fetchall() == []
        db.executescript(shown.sql)
        assert len(db.execute("PRAGMA index_list(notes)").fetchall()) == 1


def test_a_json_path_that_is_no_plain_field_is_a_value(keep, folder):
    query = """SELECT id FROM notes WHERE score ->> '$."zqmarker@example.com"' = 1"""
    keep(f"for _ in range(9): db.execute({query!r}).fetchall()")
    found = tune(folder)
    assert found.unsafe
    assert_clean(*every_form(found))


def test_changes_and_rewrites_are_echoed_without_values(keep, folder):
    query = """SELECT [id] FROM notes WHERE owner + 0 = 1 AND body <> 'zqmarker' -- zqmarker"""
    keep(f"db.execute({query!r}).fetchall()")
    changes = [
        "CREATE INDEX a ON notes (owner + 0) WHERE body <> 'zqmarker'",
        "CREATE INDEX b ON notes (owner + 0) /* zqmarker */",
        "DELETE FROM notes WHERE score IN (86753091, x'7a716d')",
        "PRAGMA key = zqmarker",
        'DELETE FROM notes WHERE body = "zqmarker"',
        'ALTER TABLE notes ADD note DEFAULT "zqmarker"',
    ]
    rewrites = {"body <> 'zqmarker'": "body IS NOT 'zqmarker'", query: "SELECT 86753091"}
    assert_clean(*every_form(tune(folder, changes, rewrites=rewrites)))


@pytest.mark.parametrize(
    "change",
    [
        'CREATE INDEX "by owner" ON "notes" ("owner") WHERE body <> \'pending\' AND score > 0',
        "CREATE INDEX i ON notes (score ->> 'user_id', json_extract(score, '$.a.b[0]'));",
        "PRAGMA cache_size = -64000",
    ],
)
def test_names_paths_and_common_words_are_shown(change, lookups):
    [proof] = tune(lookups, change).changes
    assert (proof.sql, proof.hides_values) == (change, False)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 FROM notes WHERE body = 'it's zqmarker'",
        "SELECT 1 FROM notes WHERE body = 'zqmarker",
        "SELECT 1 2 'zqmarker'",
        "SELECT 1 FROM notes AS a 'zqmarker'",
        "SELECT 1 FROM absent WHERE body = 'zqmarker'",
        "SELECT json_extract('{}', 'zqmarker')",
        "SELECT * FROM found('zqmarker:a')",
        "SELECT * FROM found((SELECT 'zq' || 'marker:a'))",
    ],
)
def test_errors_quote_no_value(sql, keep, folder, database):
    keep(
        "db.execute('SELECT id FROM notes').fetchall()", "CREATE VIRTUAL TABLE found USING fts5(a)"
    )
    for attempt in (
        lambda: tune(folder, sql),
        lambda: tune(folder, rewrites={"SELECT id FROM notes": sql}),
        lambda: tune(folder, rewrites={sql: "SELECT 1"}),
        lambda: try_fix(database, "SELECT 1", rewrite=sql),
    ):
        with pytest.raises(InputError) as refusal:
            attempt()
        assert_clean(str(refusal.value))


def test_an_error_is_whole_when_asked(lookups, database):
    sql = "SELECT json_extract('{}', 'zqmarker')"
    with pytest.raises(InputError, match=r"path.*zqmarker"):
        tune(lookups, sql, show_values=True)
    with pytest.raises(InputError, match="zqmarker"):
        try_fix(database, sql, rewrite=sql, show_values=True)
