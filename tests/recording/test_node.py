"""`record` on Node's two drivers. Python's own count of the same program is the referee."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, needs_node
from workbench import record, record_sql
from workbench.recording.call_log import bound
from workbench.recording.node_replay import NodeReplay, Replayed

HERE = Path(__file__).parent


@pytest.fixture(params=["node:sqlite", "better-sqlite3"])
def driver(request):
    needs_node(request.param)
    return request.param


@pytest.fixture
def node(driver, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NODE_PATH", str(ROOT / "node_modules"))

    def run(code):
        opening = f"const m = require({driver!r}), open = (p) => new (m.DatabaseSync ?? m)(p);"
        Path("app.cjs").write_text(opening + code)
        return record("node --no-warnings app.cjs")

    return run


def test_the_same_program_costs_the_same_as_in_python(driver):
    def reads(*words):
        frame = (
            record([*words]).by_statement().set_index("fingerprint").filter(like="SELECT", axis=0)
        )
        return frame.drop(columns="caller").to_dict(), frame.caller.iloc[0]

    in_python, _ = reads(sys.executable, HERE / "shop.py", "50")
    in_node, caller = reads("node", HERE / "shop.mjs", "50", driver)
    assert in_node == in_python and caller == "shop.mjs listOrders:10"


@pytest.mark.parametrize("method", ["all", "iterate"])
@pytest.mark.parametrize(("condition", "found"), [("id % 9", 1), ("id % 3 === 0", 0)])
def test_a_query_for_most_rows_is_found_however_the_rows_are_read(node, method, condition, found):
    results = node(f"""
        const db = open(":memory:");
        db.exec("CREATE TABLE t (id INTEGER PRIMARY KEY)");
        db.exec("INSERT INTO t VALUES " + Array(60).fill("(NULL)"));
        const one = db.prepare("SELECT 1 FROM t WHERE id = ?");
        for (const {{ id }} of db.prepare("SELECT id FROM t").{method}())
          if ({condition}) one.all(id);
    """)
    assert [each.evidence["loops_over"] for each in results.findings] == [
        "SELECT id FROM t"
    ] * found


def test_a_file_is_replayed_as_it_was_and_is_written_only_by_the_program(node):
    with closing(sqlite3.connect("é shop.sqlite")) as db:
        db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3)")
        with record_sql(db) as trace:
            db.execute("UPDATE t SET a = a + 1")
    results = node("open('é shop.sqlite').prepare('UPDATE t SET a = a + 1').run()")
    assert results.value("vm_steps") == trace.vm_steps
    with closing(sqlite3.connect("é shop.sqlite")) as db:
        assert db.execute("SELECT sum(a) FROM t").fetchone() == (9,)


def test_child_processes_share_a_file_and_a_replaced_one_is_copied_again(node):
    results = node("""
        const db = open("a.sqlite");
        if (process.argv[2]) { db.exec("INSERT INTO t VALUES (1), (2)"); process.exit(); }
        db.exec("PRAGMA journal_mode = WAL; CREATE TABLE t (a)");
        require("child_process").execFileSync(process.execPath, ["app.cjs", "child"]);
        db.prepare("SELECT * FROM t").all();
        db.close();
        require("fs").rmSync("a.sqlite");
        open("a.sqlite").exec("CREATE TABLE t (a)");
    """)
    assert (results.value("statements"), results.value("rows_read"), results.notes) == (5, 2, ())


def test_reading_some_rows_costs_only_those_and_every_kind_of_value_is_bound(node):
    frame = node("""
        const db = open(":memory:");
        db.function("twice", (n) => 2 * n);
        db.exec(`CREATE TABLE t (a); WITH RECURSIVE n(i) AS
          (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000) INSERT INTO t SELECT i FROM n`);
        db.prepare("SELECT a AS one FROM t WHERE a % 900 = 1").get();
        for (const row of db.prepare("SELECT a AS few FROM t").iterate()) if (row.few > 2) break;
        db.prepare("SELECT a AS own FROM t WHERE twice(a) > 1990").all();
        db.prepare("SELECT ?, ? AS b, $c AS c").all({ c: "é" }, 1n, Buffer.from("abc"));
        try { db.exec("INSERT INTO absent VALUES (1); DELETE FROM t"); } catch {}
    """).by_statement()
    find = {
        name: frame[frame.fingerprint.str.contains(name)] for name in ("one", "few", "own", "AS c")
    }
    assert [each.rows_read.item() for each in find.values()] == [1, 3, 5, 1]
    assert find["one"].vm_steps.item() < 20 > find["few"].vm_steps.item()
    assert find["own"].vm_steps.item() > 4000 and find["AS c"].bytes_read.item() == 13
    assert not frame.fingerprint.str.contains("DELETE").any()


def test_what_cannot_be_replayed_is_left_out_and_a_replay_stays_out_of_other_files(node):
    results = node("""
        const db = open(":memory:");
        db.exec("ATTACH 'other.sqlite' AS other; CREATE TABLE IF NOT EXISTS other.t (a)");
        db.exec("INSERT INTO other.t VALUES (1)");
    """)
    assert (results.value("statements"), results.row("vm_steps").partial) == (3, True)
    assert "could not be replayed" in results.notes[0].text
    with closing(sqlite3.connect("other.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM t").fetchone() == (1,)


@given(st.lists(st.sampled_from(["?", ":a", "$b", "@c", "':a'"]), min_size=1, max_size=6))
def test_named_and_unnamed_values_reach_their_own_places(places):
    named, unnamed = {"a": "A", "$b": "B", "c": "C"}, [str(n) for n in range(places.count("?"))]
    entry = {"sql": f"SELECT {', '.join(places)}", "values": unnamed, "named": named}
    remaining = iter(unnamed)
    expected = [next(remaining) if p == "?" else ":a" if "'" in p else p[1].upper() for p in places]
    with closing(sqlite3.connect(":memory:")) as db:
        assert list(db.execute(*bound(entry)).fetchone()) == expected


def test_a_call_that_was_noted_before_the_commit_that_it_waited_for_waits_again(tmp_path):
    def run(connection, sql):
        nothing = {"values": [], "named": {}, "rows": 0, "bytes": 0, "finished": False}
        return {"op": "run", "connection": connection, "sql": sql, **nothing}

    opening = {"op": "open", "copy": "db", "foreignKeys": True, "node": "24"}
    call_log = [opening | {"connection": name} for name in "ab"]
    call_log += [run("a", "BEGIN IMMEDIATE"), run("a", "CREATE TABLE t (a)")]
    call_log += [run("b", "CREATE TABLE u (a)"), run("a", "COMMIT")]
    replayed = [
        each for each in NodeReplay(tmp_path).advance(call_log) if isinstance(each, Replayed)
    ]
    assert [each.error for each in replayed] == ["", ""]


def test_calls_through_a_subclass_and_under_a_mock_are_counted(node, driver):
    results = node("""
        const Base = m.DatabaseSync ?? m;
        const spy = require("node:test").mock.method(Base.prototype, "prepare");
        class Mine extends Base { ask(sql) { return super.prepare(sql).all(); } }
        new Mine(":memory:").ask("SELECT 1");
        require("assert").equal(spy.mock.callCount(), 1);
        spy.mock.restore();
        Base.prototype.prepare.call(open(":memory:"), "SELECT 2").all();
    """)
    assert (results.value("statements"), results.notes) == (2, ())


def test_steps_are_missing_when_something_else_wrote_to_the_file(node):
    fill = (
        "import sqlite3; sqlite3.connect('a').executescript('INSERT INTO t VALUES (zeroblob(1e5))')"
    )
    results = node(f"""
        const db = open("a");
        db.exec("CREATE TABLE t (a)");
        require("child_process").execFileSync({sys.executable!r}, ["-c", {fill!r}]);
        db.prepare("SELECT count(*) FROM t").all();
    """)
    assert (results.value("statements"), results.value("pages_touched")) == (3, None)
