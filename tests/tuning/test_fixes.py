"""The fixes that are more than one new index, each beside programs that it would harm."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support import needs_node
from workbench import record, tune

LOG = "CREATE TABLE log (id INTEGER PRIMARY KEY, a);"
ADD = 'db.execute("INSERT INTO log (a) VALUES (?)", [n])'
QUICK = "db.execute('PRAGMA synchronous = OFF')\n"


def kinds(found):
    return [each.kind for each in found.advice]


def with_times(folder, interval):
    """So that a busy machine adds no pause. `interval` gives the wait before the nth call."""
    log, manifest = folder / "journal.jsonl", folder / "recording.json"
    entries, now = [json.loads(line) for line in log.read_text().splitlines()], 0
    for n, entry in enumerate(e for e in entries if "at" in e):
        entry["at"] = now = now + interval(n)
    log.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    about = json.loads(manifest.read_text())
    about["files"][log.name] = log.stat().st_size
    manifest.write_text(json.dumps(about))
    return folder


def unhurried(folder):
    return tune(with_times(folder, lambda n: 1))


@pytest.mark.parametrize(
    ("code", "commits"),
    [
        ('db.executemany("INSERT INTO log (a) VALUES (?)", [[n] for n in range(40)])', 40),
        (f"db.execute('DELETE FROM notes WHERE id = 1')\nfor n in range(40): {ADD}", 40),
        (f"db.isolation_level = ''\nfor n in range(40): {ADD}; db.commit()", 40),
        (f"for n in range(40): {ADD}; db.execute('DELETE FROM notes WHERE id = ?', [n])", 80),
    ],
)
def test_a_run_of_commits_gets_one_transaction(code, commits, keep, folder):
    keep(QUICK + code, LOG)
    found = unhurried(folder)
    [proof] = found.advice
    assert (proof.kind, proof.identical) == ("transaction", True)
    assert f"{commits} commits become 1." in found.sql
    assert proof.after.wal_bytes < proof.before.wal_bytes / 10
    assert all(line.startswith("-- ") for line in found.sql.splitlines())


def test_a_node_loop_gets_a_transaction_and_a_cursor(database, folder):
    needs_node("node:sqlite")
    program = """
        const db = new (require("node:sqlite").DatabaseSync)(process.argv[1]);
        db.exec("PRAGMA synchronous = OFF; CREATE TABLE log (a)");
        for (let n = 0; n < 40; n++) db.prepare("INSERT INTO log VALUES (?)").run(n);
        const page = db.prepare("SELECT body FROM notes ORDER BY id LIMIT $size OFFSET $seen");
        for (let seen = 0; page.all({ $size: 20, $seen: seen }).length; seen += 20);
    """
    record(["node", "-e", program, database], keep=folder)
    assert sorted(kinds(unhurried(folder))) == ["cursor", "transaction"]


OTHER = "other = sqlite3.connect(sys.argv[1], isolation_level=None)\n"


@pytest.mark.parametrize(
    "code",
    [
        f"for n in range(40): {ADD}; db.execute('SELECT a FROM log WHERE id = 1').fetchall()",
        f"for n in range(40): db.execute('BEGIN'); {ADD}; {ADD}; db.commit()",
        f"for n in range(40): db.execute('BEGIN IMMEDIATE'); {ADD}; db.commit()",
        f"db.execute('BEGIN')\nfor n in range(40): {ADD}\ndb.commit()",
        f"{OTHER}for n in range(40): {ADD}; n % 15 or other.execute('SELECT 1').fetchall()",
        "for n in range(40): db.execute('INSERT OR ROLLBACK INTO log VALUES (?, 1)', [n])",
        "for n in range(40):\n try: db.execute('INSERT INTO log VALUES (?, 1)', [n % 39])\n"
        " except sqlite3.IntegrityError: pass",
        "for n in range(40):\n"
        " db.execute('DELETE FROM notes WHERE id = ? RETURNING id', [n + 1]).fetchall()",
        f"db = sqlite3.connect(':memory:', isolation_level=None); db.execute({LOG!r})\n"
        f"for n in range(40): {ADD}",
    ],
)
def test_writes_that_may_not_share_a_transaction_get_none(code, keep, folder):
    keep(QUICK + code, LOG)
    assert unhurried(folder).sql == ""


@pytest.mark.parametrize("interval", [lambda n: 50, lambda n: 1 if n % 4 else 60, lambda n: 900])
def test_no_transaction_is_held_across_a_wait(interval, keep, folder):
    keep(f"{QUICK}for n in range(40): {ADD}", LOG)
    assert tune(with_times(folder, interval)).sql == ""


def walk(query, values="[50, seen]", seen="range(0, 2050, 50)"):
    return f"for seen in {seen}: db.execute({query}, {values}).fetchall()"


ITEMS = """CREATE TABLE items (code TEXT PRIMARY KEY, made INT NOT NULL, due INT, note INT);
    INSERT INTO items SELECT 'c' || id, score / 9, score, id FROM notes;
    CREATE INDEX by_made ON items (made); CREATE INDEX by_due ON items (due)"""


@pytest.mark.parametrize(
    ("code", "condition"),
    [
        (walk("'SELECT body FROM notes ORDER BY id LIMIT ? OFFSET ?'"), "WHERE id > ? ORDER"),
        (walk("'SELECT body FROM notes LIMIT ?2, ?1'"), "WHERE id > :last_id ORDER BY id"),
        (
            walk("f'SELECT * FROM items ORDER BY code DESC LIMIT 50 OFFSET {seen}'", "[]"),
            "code < ?",
        ),
        (walk("'SELECT * FROM items ORDER BY made LIMIT ? OFFSET ?'"), "(made, rowid) > (?, ?)"),
        (
            walk(
                "'SELECT id FROM notes WHERE owner < :o OR score > 9"
                " ORDER BY id LIMIT 50 OFFSET :s'",
                "{'o': 50, 's': seen}",
            ),
            "(owner < :o OR score > 9) AND id > :last_id",
        ),
        (
            walk(
                "'SELECT n.body FROM items i JOIN notes n ON n.id = i.note"
                " ORDER BY i.code LIMIT ? OFFSET ?'"
            ),
            "i.code > ?",
        ),
    ],
)
def test_a_walk_by_offset_gets_a_cursor(code, condition, keep, folder):
    keep(code, ITEMS)
    [proof] = tune(folder).advice
    assert (proof.kind, proof.identical) == ("cursor", True) and condition in proof.sql
    assert "OFFSET" not in proof.sql and proof.after.vm_steps < proof.before.vm_steps / 3


@pytest.mark.parametrize(
    "code",
    [
        walk("'SELECT * FROM items ORDER BY due DESC LIMIT ? OFFSET ?'"),
        walk(
            "'SELECT * FROM notes ORDER BY id LIMIT ? OFFSET ?'", seen="[*range(0, 999, 50), 1900]"
        ),
        walk("'SELECT * FROM notes ORDER BY id LIMIT ? OFFSET ?'")
        + "; db.execute('DELETE FROM notes WHERE id = ?', [seen + 1])",
        walk(
            "'SELECT a.id FROM notes a JOIN items b ON b.due = a.id ORDER BY a.id LIMIT ? OFFSET ?'"
        ),
    ],
)
def test_a_cursor_that_could_lose_rows_is_not_advised(code, keep, folder):
    keep(QUICK + code, ITEMS)
    assert "cursor" not in kinds(tune(folder))


DOCS = """CREATE TABLE docs (id INTEGER PRIMARY KEY, title COLLATE NOCASE, hidden, views, body,
        loud AS (upper(body)));
    INSERT INTO docs SELECT id, body, 0, 0, body FROM notes WHERE id < 40;
    CREATE VIRTUAL TABLE found USING fts5(words);
    INSERT INTO found (rowid, words) SELECT id, title FROM docs;
    CREATE TABLE dirty (id INTEGER PRIMARY KEY); INSERT INTO dirty SELECT id FROM docs;"""
VIEWS = "UPDATE docs SET views = views + 1 WHERE id = ?"
COPY = "UPDATE found SET words = new.title WHERE rowid = old.id;"


def trigger(body=COPY, of="", when="", name="sync", time="AFTER"):
    return f"CREATE TRIGGER {name} {time} UPDATE {of} ON docs {when} BEGIN {body} END;"


def updates(sql=VIEWS):
    return f"db.execute('BEGIN')\nfor n in range(30): db.execute({sql!r}, [n])\ndb.commit()"


def searchable_after(database, advice):
    """What the index holds after each kind of update that the recording lacked."""
    with closing(sqlite3.connect(database)) as db, closing(sqlite3.connect(":memory:")) as copy:
        db.backup(copy)
        copy.executescript(advice)
        for n, change in enumerate(["title = upper(title)", "title = NULL", "body = 'b'"], 1):
            copy.execute(f"UPDATE docs SET {change} WHERE id = {n}")
        for change in ("hidden = 1", "title = 'new'", "hidden = 0"):
            copy.execute(f"UPDATE docs SET {change} WHERE id = 9")
        return copy.execute("SELECT rowid, words FROM found").fetchall()


@pytest.mark.parametrize(
    ("triggers", "update", "wanted"),
    [
        (trigger(), VIEWS, "UPDATE OF id, title ON docs BEGIN"),
        (trigger(when="WHEN NOT new.hidden"), VIEWS, "OF id, title, hidden ON docs WHEN NOT new"),
        (trigger(COPY.replace("title", "title || substr(new.loud, 99)")), VIEWS, "body, loud"),
        (trigger(), VIEWS.replace("SET", "SET title = title,"), "old.title IS NOT new.title COLL"),
        (
            trigger("DELETE FROM found WHERE rowid = old.id;", name="out", time="BEFORE")
            + trigger("INSERT INTO found (rowid, words) VALUES (new.id, new.title);"),
            VIEWS,
            "BEFORE UPDATE OF id, title",
        ),
    ],
)
def test_a_trigger_is_narrowed_to_all_that_it_reads(
    triggers, update, wanted, keep, folder, database
):
    keep(updates(update), DOCS + triggers)
    advice = tune(folder).sql
    assert wanted in advice
    assert searchable_after(database, advice) == searchable_after(database, "")


def test_a_trigger_that_its_when_holds_back_is_left_alone(keep, folder):
    keep(updates(), DOCS + trigger(when="WHEN old.title IS NOT new.title"))
    assert (tune(folder).sql, tune(folder).near_misses) == ("", ())


def test_a_trigger_that_the_program_makes_is_narrowed(keep, folder):
    keep(f"db.executescript({DOCS + trigger()!r})\n{updates()}")
    assert "UPDATE OF id, title" in tune(folder).sql


@pytest.mark.parametrize(
    "body",
    [
        COPY + "INSERT OR IGNORE INTO dirty VALUES (new.id);",
        COPY.replace("new.title", "new.title || substr(date(), 99)"),
        COPY.replace("new.title", "(SELECT body FROM notes WHERE id = new.id AND new.title > '')"),
    ],
)
def test_a_trigger_that_may_need_every_update_is_only_a_near_miss(body, keep, folder):
    keep(updates(), DOCS + trigger(body))
    found = tune(folder)
    [miss] = found.near_misses
    assert found.sql == "" and miss.identical and "every update" in miss.risks[0]


@pytest.mark.parametrize(
    ("of", "when", "is_safe"),
    [
        ("OF title, hidden", "NOT new.hidden", True),
        ("OF title", "NOT new.hidden", False),
        ("OF title, hidden", "1", False),
        ("", "NOT new.hidden AND ({} COLLATE BINARY OR new.hidden IS NOT old.hidden)", True),
        ("", "NOT new.hidden AND ({} OR old.hidden IS NOT new.hidden)", False),
        ("", "NOT new.hidden AND ({} COLLATE BINARY OR old.hidden != new.hidden)", False),
    ],
)
def test_a_trigger_narrowed_by_hand_has_to_see_every_change(of, when, is_safe, keep, folder):
    keep(updates(), DOCS + trigger(when="WHEN NOT new.hidden"))
    new = trigger(of=of, when="WHEN " + when.format("old.title IS NOT new.title"))
    [proof] = tune(folder, f"DROP TRIGGER IF EXISTS sync; {new}").changes
    assert proof.identical and proof.after.beats(proof.before) and proof.recommended == is_safe


def reads(*queries):
    return "\n".join(f"for n in range(20): db.execute({q!r}, [n]).fetchall()" for q in queries)


@pytest.mark.parametrize(
    "key", ["lower(trim(body))", "substr(replace(body, ' ', ''), 1, 7)", "CAST(trim(body) AS INT)"]
)
def test_a_nested_expression_gets_its_index(key, keep, folder):
    keep(reads(f"SELECT id FROM notes n WHERE {key.replace('body', 'n.body')} = ? + 1"))
    assert f"ON notes({key})" in tune(folder).sql


def test_analyze_is_preferred_to_an_index_that_does_no_more(keep, folder):
    schema = """ALTER TABLE notes ADD state DEFAULT 1;
        CREATE INDEX by_score ON notes (score); CREATE INDEX by_state ON notes (state)"""
    keep(reads("SELECT body FROM notes WHERE state = 1 AND score = ?"), schema)
    found = tune(folder)
    assert [each.sql for each in found.advice] == ["ANALYZE"]
    assert any(each.recommended for each in found.near_misses) and "CREATE INDEX" not in str(found)


@pytest.mark.parametrize(
    "tests",
    [
        ("owner = 3 AND score = ?", "score = ?"),
        ("score = ? AND owner = 3", "score = ? AND body = 1"),
    ],
)
def test_one_index_serves_two_queries(tests, keep, folder):
    keep(reads(*(f"SELECT * FROM notes WHERE {test}" for test in tests)))
    [proof] = tune(folder).advice
    assert "ON notes(score" in proof.sql


def test_an_index_that_costs_the_writes_too_much_is_a_near_miss(keep, folder):
    code = """
        for n in range(200):
            db.execute("INSERT INTO notes (score) VALUES (?)", [n])
            db.execute("SELECT 1").fetchall()
        db.execute("SELECT body FROM notes WHERE score = 7").fetchall()
    """
    keep(code)
    found = tune(folder)
    [miss] = found.near_misses
    assert found.sql == "" and miss.after.wal_bytes > miss.before.wal_bytes
    assert "an index on notes(score)" in str(found)


TASKS = """CREATE TABLE task (id INTEGER PRIMARY KEY, queue, priority {}, data);
    INSERT INTO task SELECT id, 'bulk', score, body FROM notes WHERE id < 200;
    CREATE INDEX by_priority ON task (priority DESC, id)"""
QUEUE = """
for n in range(30):
    for queue in ("bulk", "bulk", "bulk", "mail"):
        db.execute("INSERT INTO task VALUES (NULL, ?, 0, '')", [queue])
    first = "SELECT id FROM task WHERE queue = ? ORDER BY priority DESC, id LIMIT ?"
    db.execute("DELETE FROM task WHERE id = ?", db.execute(first, ["mail", 1]).fetchall()[0])
"""


@pytest.mark.parametrize(
    ("constraint", "more", "is_replaced"),
    [
        ("", "", True),
        ("REFERENCES notes", "", False),
        ("", "db.execute('SELECT max(priority) FROM task').fetchall()", False),
    ],
)
def test_a_misleading_index_is_replaced_if_nothing_needs_it(
    constraint, more, is_replaced, keep, folder
):
    keep(QUICK + QUEUE + more, TASKS.format(constraint))
    advice = tune(folder).sql
    assert ("ON task(queue, priority DESC, id);\nDROP INDEX by_priority;" in advice) == is_replaced
    assert ("DROP" in advice) == is_replaced


def test_replacing_an_index_that_nothing_read_is_only_a_near_miss(keep, folder):
    keep(QUICK + QUEUE.replace("priority DESC", "+priority DESC"), TASKS.format(""))
    found = tune(folder)
    assert found.sql == "" and "by_priority" in found.near_misses[0].risks[0]


def test_no_fix_quotes_a_value(keep, folder):
    query = "SELECT id FROM notes WHERE body != 'sk_hidden' ORDER BY id LIMIT ? OFFSET ?"
    code = f"{walk(repr(query))}\n{updates()}"
    keep(code, DOCS + trigger(when="WHEN new.title != 'sk_hidden'"))
    found = tune(folder)
    assert sorted(kinds(found)) == ["cursor", "sql"]
    assert "sk_hidden" not in str(found) + found.to_json()
    assert all(line.startswith("-- ") for line in found.sql.splitlines())
    assert tune(folder, show_values=True).sql.count("sk_hidden") == 3
