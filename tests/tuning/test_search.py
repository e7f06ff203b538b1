"""The search, alone and beside SQLite's `.expert`."""

import shutil
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from tests.tuning.advisors import experts_advice, following, recorded
from workbench import tune
from workbench.recording.candidates import Index, Planner, candidates_for

ADVICE = {
    "Logins": {"users(lower(email))"},
    "Feed": {"posts(topic, posted)"},
    "Invoices": {"lines(invoice)", "invoices(customer)"},
    "Queue": {"jobs(state)"},
    "Sensors": set(),
    "Audit": set(),
    "Cache": set(),
    "Shop": set(),
}


def advised(found):
    return {each.sql.split(" ON ")[-1] for each in found.advice}


@pytest.mark.parametrize("name", ADVICE)
def test_planted_workloads(name, tmp_path):
    recorded(name, tmp_path)
    found = tune(tmp_path / name)
    assert advised(found) == ADVICE[name]
    assert "only what it ran" in str(found)
    ours = following([found.sql] if found.sql else [], tmp_path / name)
    assert (ours < 1) == bool(ADVICE[name])
    if not shutil.which("sqlite3"):
        pytest.skip("the comparison with .expert needs the sqlite3 shell")
    theirs = following(experts_advice(name, tmp_path), tmp_path / name)
    assert ours <= theirs * 1.01
    assert name != "Sensors" or theirs > 1, "its obvious index should cost more than it saves"


def test_never_lists_what_a_constraint_or_a_rare_read_needs(keep, folder):
    schema = """CREATE TABLE tags (note INT REFERENCES notes, name, rare, idle, code UNIQUE);
        CREATE INDEX by_note ON tags(note); CREATE UNIQUE INDEX by_name ON tags(name);
        CREATE INDEX by_rare ON tags(rare); CREATE INDEX by_idle ON tags(idle)"""
    code = """
        for n in range(50): db.execute("INSERT INTO tags VALUES (?, ?, ?, ?, ?)", [n + 1] * 5)
        db.execute("SELECT name FROM tags WHERE rare = 7").fetchall()
    """
    keep(code, schema)
    assert [each.index for each in tune(folder).unread] == ["by_idle"]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("SELECT sum(score) FROM notes WHERE owner BETWEEN 3 AND 30", "notes(owner, score)"),
        ("SELECT id FROM notes WHERE owner = 1 OR score = 2 ORDER BY id", "notes(score)"),
        ("SELECT id FROM shouted WHERE loud = 'NOTE 7'", "notes(upper(body))"),
        (
            "SELECT count(*) FROM notes a JOIN notes b ON b.owner = a.id"
            " JOIN notes c ON c.score = b.id WHERE a.body = 'note 7'",
            "notes(body)",
        ),
        ("SELECT id FROM notes ORDER BY owner, score DESC LIMIT 1", "notes(owner, score DESC)"),
        ("SELECT id FROM notes WHERE body LIKE 'note 77%' ORDER BY 1", "COLLATE NOCASE"),
        ("SELECT count(*) FROM notes a JOIN notes b ON b.owner = a.id WHERE a.score = 5", "owner"),
    ],
)
def test_finds_each_kind_of_index(query, wanted, keep, folder):
    view = "CREATE VIEW shouted AS SELECT id, upper(body) AS loud FROM notes"
    keep(f"for _ in range(9): db.execute({query!r}).fetchall()", view)
    assert wanted in tune(folder).sql


def test_a_partial_index_wins_when_most_writes_miss_it(keep, folder):
    keep("""
        for n in range(60):
            db.execute("INSERT INTO notes VALUES (NULL, ?, ?, 'x')", [n, n])
            if n % 3 == 0:
                db.execute("SELECT id FROM notes WHERE body IS NULL").fetchall()
    """)
    assert "WHERE body IS NULL" in tune(folder).sql


def test_a_list_of_every_answer_gets_its_index(keep, folder):
    """T3's message search lists the final answer of every turn: pingdotgg/t3code#8969."""
    schema = """CREATE TABLE turns (id INTEGER PRIMARY KEY, answer INT, files TEXT);
        INSERT INTO turns SELECT id, id * 2, zeroblob(200) FROM notes"""
    query = """SELECT body FROM notes WHERE owner = 4
        AND +id IN (SELECT answer FROM turns WHERE answer IS NOT NULL)"""
    keep(f"db.execute({query!r}).fetchall()", schema)
    assert "turns(answer)" in tune(folder).sql


def test_a_wider_statement_is_planned_no_more_often():
    def plans(width):
        columns = ", ".join(f"c{n}" for n in range(width))
        query = f"SELECT {columns}, c1 + 1 FROM wide WHERE c{width - 1} = 1"
        with (
            closing(sqlite3.connect(":memory:")) as db,
            patch.object(Planner, "trial", autospec=True, side_effect=Planner.trial) as trial,
        ):
            db.execute(f"CREATE TABLE wide ({columns})")
            found = candidates_for(db, query, (), "", is_page_bound=True)
        assert (Index("wide", (f"c{width - 1}",)),) in found
        return trial.call_count

    assert plans(300) == plans(30)
