"""A Node program does the same under the probe as without it, and what it does is seen."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import ROOT, needs_node
from workbench.probes.python.agent import NODE_PROBE, node_preloading
from workbench.recording.call_log import CallLogReader, bound
from workbench.recording.node_replay import NodeReplay, Replayed
from workbench.recording.replica import Replica, cause_of

OPENING = """const m = require(%r), Database = m.DatabaseSync ?? m;
const open = (...given) => new Database(...given);
const cp = require("child_process"), fs = require("fs");
const say = console.log, attempt = (work) => {
  try { say(work()); } catch (e) { say(e.constructor.name, e.code, e.message); } };
const spy = (object) => new Proxy(object, new Proxy({}, { get: (_, trap) => (...given) =>
  (say(trap, typeof given[1] === "string" ? given[1] : ""), Reflect[trap](...given)) }));
"""
WRITE = "import sqlite3; sqlite3.connect('a', timeout=0).executescript('INSERT INTO t VALUES (9)')"
OTHER_WRITER = (
    f"""say("other writer:", cp.spawnSync({sys.executable!r}, ["-c", {WRITE!r}]).status);"""
)


@dataclass
class Run:
    stdout: str
    stderr: str
    status: int
    call_log: Path

    def __post_init__(self):
        self.is_intact = (self.call_log / "intact").exists()

    def entries(self, op):
        return [each for each in CallLogReader(self.call_log).new_entries() if each["op"] == op]

    def replay(self):
        """Its statements, and the metrics that are missing."""
        with closing(NodeReplay(self.call_log)) as replay:
            found = [*replay.advance(CallLogReader(self.call_log).new_entries()), *replay.finish()]
        return [each for each in found if isinstance(each, Replayed)], set(replay.unseen)

    def faithful(self):
        statements, unseen = self.replay()
        assert self.is_intact and not unseen
        assert [each for each in statements if each.error or each.differs] == []
        return [each.call for each in statements]


@pytest.fixture(params=["node:sqlite", "better-sqlite3"])
def driver(request):
    return request.param


@pytest.fixture
def watch(driver, tmp_path):
    """Runs code in a folder of its own, where the database `a` has a table `t` of one row."""
    needs_node(driver)

    def run(code, *, is_watched=True):
        folder, call_log = tmp_path / "program", tmp_path / "call_log"
        for each in (folder, call_log):
            shutil.rmtree(each, ignore_errors=True)
            each.mkdir()
        (call_log / "intact").touch()
        with closing(sqlite3.connect(folder / "a")) as db:
            db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")
        (folder / "app.cjs").write_text(OPENING % driver + code)
        environment = {"NODE_PATH": str(ROOT / "node_modules")} | os.environ
        if is_watched:
            environment["NODE_OPTIONS"] = node_preloading(NODE_PROBE / "preload.cjs")
            environment |= {"WORKBENCH_CALL_LOG": str(call_log), "WORKBENCH_STARTUP": "/startup"}
        done = subprocess.run(
            ["node", "app.cjs"], cwd=folder, env=environment, capture_output=True, text=True
        )
        return Run(done.stdout, done.stderr, done.returncode, call_log)

    return run


@pytest.fixture
def unnoticed(watch):
    def run(code, status=0):
        plain, watched = watch(code, is_watched=False), watch(code)
        assert plain.status == status, plain.stderr
        assert (watched.stdout, watched.status) == (plain.stdout, status), watched.stderr
        assert watched.stderr.count("Warning") == plain.stderr.count("Warning")
        assert str(NODE_PROBE) not in watched.stderr
        return watched

    return run


only_built_in = pytest.mark.parametrize("driver", ["node:sqlite"])
only_better = pytest.mark.parametrize("driver", ["better-sqlite3"])


def test_getters_and_proxies_run_once_and_the_call_log_has_what_they_gave(unnoticed):
    run = unnoticed("""
        const db = open("a"), insert = db.prepare("INSERT INTO t VALUES (:a)");
        let n = 1;
        insert.run({ get a() { return ++n; } });
        insert.run(spy({ get a() { return ++n; } }));
        attempt(() => insert.run({ a: 4, get unused() { say("unused"); return 0; } }));
        attempt(() => insert.run(new (class { a = 5; get b() { say("b"); } })()));
        attempt(() => insert.run({ get a() { throw new RangeError("mine"); } }));
        const list = Object.defineProperty([], 0, { get: () => ++n, enumerable: true });
        list[Symbol.iterator] = function* () { say("iterated"); };
        attempt(() => db.prepare("INSERT INTO t VALUES (?)").run(list));
        class Blob extends Uint8Array { get byteLength() { say("length"); return 0; } }
        attempt(() => db.prepare("INSERT INTO t VALUES (?)").run(new Blob([1, 2])));
        say(db.prepare("SELECT * FROM t").all());
    """)
    assert [each["named"] for each in run.entries("run")[:2]] == [{"a": 2}, {"a": 3}]
    assert run.entries("run")[-2]["values"] == [{"blob": "AQI="}]
    run.faithful()


def test_hooks_on_what_is_built_in_hear_nothing_of_the_probe(unnoticed):
    run = unnoticed("""
        const heard = [], db = open("a");
        for (const kind of [Object, Array, BigInt])
          kind.prototype.toJSON = () => (heard.push("toJSON"), 0);
        Object.defineProperty(Object.prototype, "extra",
          { get: () => heard.push("extra"), enumerable: true, configurable: true });
        Object.defineProperty(Error, "prepareStackTrace",
          { get: () => void heard.push("hook read"), set: () => heard.push("hook set") });
        for (const name of ["writeSync", "writeFileSync", "openSync"]) {
          const real = fs[name];
          fs[name] = (...given) => (heard.push(name), real(...given));
        }
        db.prepare("SELECT a, ? FROM t").all(7n);
        delete Object.prototype.extra;
        say(heard.join());
    """)
    assert run.entries("run")[0]["values"] == [{"integer": "7"}]
    assert [(each.bytes_read, each.statement.caller[:7]) for each in run.faithful()] == [
        (16, "app.cjs")
    ]


def test_arguments_are_read_and_refused_as_by_the_driver_alone(unnoticed):
    unnoticed("""
        const text = { toString: () => (say("toString"), "SELECT 1") };
        for (const given of [[], [text], [7n], ["a", null], ["a", 1], ["a", { open: 1 }],
                             ["absent/a"], ["a", spy({})], ["file:a%zz?mode=ro"], ["a\\0"]])
          attempt(() => typeof open(...given));
        attempt(() => typeof Database("a"));
        const db = open("a");
        for (const name of ["exec", "prepare", "function"])
          for (const given of [[], [text], [null], ["f", 1], ["SELEC"]])
            attempt(() => typeof db[name](...given));
        attempt(() => typeof db.function("f", spy({ deterministic: true }), spy((a) => a)));
        attempt(() => db.prepare("SELECT f(1)").get());
        attempt(() => db.prepare("SELECT ?, ?").get(1, text));
        attempt(() => db.prepare("SELECT 1").get.call({}));
        db.close();
        attempt(() => db.exec("SELECT 1"));
        attempt(() => typeof db.close());
    """).faithful()


def test_classes_iterators_and_errors_look_the_same(unnoticed):
    unnoticed("""
        const db = open("a"), statement = db.prepare("SELECT a FROM t"), rows = statement.iterate();
        say(db instanceof Database, db.constructor === Database, Database.name, Database.length);
        say(Object.getPrototypeOf(Database) === Function.prototype, process.eventNames());
        for (const each of [db, statement, rows])
          say(each.constructor.name, Reflect.ownKeys(each), Reflect.ownKeys(each.__proto__));
        say(statement.get.name, db.exec.length, typeof rows.toArray, [...rows]);
        try { db.exec("SELEC"); } catch (error) { say(error.stack); }
    """).faithful()


def test_an_uncaught_error_names_no_file_of_ours(unnoticed):
    assert "no such table" in unnoticed("open('a').exec('DELETE FROM absent')", status=1).stderr


@only_better
def test_a_logger_sees_only_the_program_and_bound_values_are_those_of_then(unnoticed):
    run = unnoticed("""
        const db = open("a", { verbose: say }), values = { a: 1 };
        const statement = db.prepare("SELECT a FROM t WHERE a = :a").bind(values);
        values.a = 2;
        statement.all();
        db.close();
        open("a", { verbose: say });
    """)
    assert [each.rows_read for each in run.faithful()] == [1]


@only_built_in
def test_an_authorizer_sees_only_the_program_and_disposing_closes(unnoticed):
    run = unnoticed("""
        const db = open("a", { open: false, enableForeignKeyConstraints: false });
        db.open();
        db.setAuthorizer?.((...given) => (say(given), 0));
        db.prepare("SELECT a FROM t; SELECT 2").all();
        db[Symbol.dispose]();
        open("a").setAuthorizer?.((...given) => (say(given), 0));
    """)
    ops = [each["op"] for each in CallLogReader(run.call_log).new_entries()]
    assert ops == ["open", "run", "close", "open", "close"] and len(run.faithful()) == 1
    assert [each["foreignKeys"] for each in run.entries("open")] == [False, True]


@only_built_in
def test_an_array_buffer_is_a_blob_where_node_takes_it_for_one(unnoticed):
    run = unnoticed("""
        const query = open("a").prepare("SELECT a FROM t WHERE length(?) = 3");
        say(query.all(new ArrayBuffer(3)).length);
    """)
    assert [each.rows_read for each in run.faithful()] == [int(run.stdout)]


def test_a_function_runs_once_and_its_exception_is_replayed_too(unnoticed):
    run = unnoticed("""
        const db = open("a");
        db.function("f", (n) => { say(n); if (n > 1) throw new TypeError("mine"); return n; });
        attempt(() => db.prepare("INSERT INTO t VALUES (f(1)), (f(2))").run());
        attempt(() => [...db.prepare("SELECT f(value) FROM json_each('[1,2]')").iterate()]);
        db.prepare("SELECT * FROM t").all();
    """)
    assert [each.rows_read for each in run.faithful()] == [0, 1, 1]


def test_sql_in_an_exit_listener_is_counted(unnoticed):
    code = """const db = open("a");
        process.on("exit", () => db.prepare("SELECT * FROM t").all());
        process.exit(3);"""
    assert len(unnoticed(code, status=3).faithful()) == 1


@pytest.mark.parametrize(
    "opening",
    [
        "hold('a')",
        "fs.linkSync('a', 'b'); hold('b')",
        "fs.symlinkSync('a', 'b'); hold('b')",
        "held.push(new (require('node:sqlite').DatabaseSync)('a'))",
        "await new Promise((done) => new Worker(__filename).on('message', done))",
    ],
)
def test_opening_a_file_drops_no_lock_on_it(unnoticed, opening):
    run = unnoticed(f"""
        const {{ parentPort, Worker }} = require("worker_threads"), held = [];
        const hold = (...given) => held[held.push(new Database(...given)) - 1];
        if (parentPort) parentPort.on("message", () => {{}}).postMessage(typeof hold("a"));
        else (async () => {{
          const db = hold(":memory:");
          db.exec("ATTACH 'a' AS a; BEGIN IMMEDIATE; INSERT INTO a.t VALUES (2)");
          {opening};
          {OTHER_WRITER}
          db.exec("COMMIT");
          process.exit();
        }})();
    """)
    assert run.stdout == "other writer: 1\n" and run.is_intact and len(run.entries("open")) == 2


def test_hard_links_share_a_copy(unnoticed):
    run = unnoticed("""
        const first = open("a");
        fs.linkSync("a", "b");
        const second = open("b");
        first.exec("INSERT INTO t VALUES (2)");
        second.prepare("SELECT * FROM t").all();
    """)
    assert [each.rows_read for each in run.faithful()] == [0, 2]


def test_a_call_that_met_a_lock_changes_nothing_in_the_replay(unnoticed):
    run = unnoticed("""
        const holder = open(":memory:"), db = open("a", { timeout: 0 });
        const insert = db.prepare("INSERT INTO t VALUES (2)");
        holder.exec("ATTACH 'a' AS a; BEGIN EXCLUSIVE");
        open("a", { timeout: 0 }).close();
        attempt(() => insert.run());
        holder.exec("COMMIT");
        db.prepare("SELECT * FROM t").all();
    """)
    statements, unseen = run.replay()
    assert "locked" in run.stdout and not unseen and not statements[-1].differs


def test_a_script_that_met_a_lock_somewhere_leaves_the_count_missing(unnoticed):
    run = unnoticed("""
        const holder = open("a"), db = open("a", { timeout: 0 });
        holder.exec("BEGIN IMMEDIATE");
        attempt(() => db.exec("SELECT 1; DELETE FROM t; SELECT 2"));
    """)
    assert "statements" in run.replay()[1]


def test_a_hot_journal_is_left_for_the_program_and_is_rolled_back_in_the_copy(unnoticed):
    crash = (
        "import os, sqlite3; db = sqlite3.connect('a'); db.execute('PRAGMA cache_size = 1'); "
        "db.executemany('INSERT INTO t VALUES (zeroblob(9000))', [()] * 50); os._exit(0)"
    )
    run = unnoticed(f"""
        cp.spawnSync({sys.executable!r}, ["-c", {crash!r}]);
        const db = open("a");
        say(fs.existsSync("a-journal"), db.prepare("SELECT * FROM t").all().length);
    """)
    assert run.stdout == "true 1\n" and len(run.faithful()) == 1


@pytest.mark.parametrize("has_other_writer", [False, True])
def test_another_writer_is_noticed_while_its_pages_are_still_in_the_log(watch, has_other_writer):
    fill = WRITE.replace("(9)", "(zeroblob(1e5))") if has_other_writer else ""
    run = watch(f"""
        const db = open("a");
        db.exec("PRAGMA journal_mode = WAL; INSERT INTO t VALUES (zeroblob(1e5))");
        cp.spawnSync({sys.executable!r}, ["-c", {fill!r}]);
    """)
    assert ("vm_steps" in run.replay()[1]) == has_other_writer


@pytest.mark.parametrize(
    "damage",
    [
        "fs.rmSync(folder, { recursive: true })",
        "fs.mkdirSync(folder + '/journal.jsonl')",
        pytest.param(
            "fs.symlinkSync('/dev/full', folder + '/journal.jsonl')",
            marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full"),
        ),
    ],
)
def test_a_probe_that_breaks_says_so_and_the_program_goes_on(unnoticed, damage):
    run = unnoticed(f"""
        const folder = process.env.WORKBENCH_CALL_LOG;
        if (folder) {damage};
        const db = open("a");
        db.function("f", (n) => n + 1);
        say([...db.prepare("SELECT f(a) AS b FROM t").iterate()][0].b);
        db.close();
    """)
    assert run.stdout == "2\n" and not run.is_intact
    assert run.call_log.exists() == ("rmSync" not in damage)


@only_built_in
@pytest.mark.parametrize(
    "start",
    [
        "cp.spawn(process.execPath, [__filename], options)",
        "cp.spawnSync(process.execPath, [__filename], options)",
        "cp.execSync(`'${process.execPath}' app.cjs`, options)",
        "require('util').promisify(cp.execFile)(process.execPath, [__filename], options)",
        "cp.fork(__filename, options)",
        "new Worker(__filename, options)",
        "process.env = env; cp.fork(__filename)",
        "replaceEnvironment(); cp.execFileSync(process.execPath, [__filename])",
        "replaceEnvironment(); new Worker(__filename)",
    ],
)
def test_a_child_is_followed_whatever_its_environment(unnoticed, start):
    run = unnoticed(f"""
        const {{ Worker }} = require("worker_threads");
        const env = Object.freeze({{ get CHILD() {{ return say("read"), "1"; }}, PYTHONPATH: "own",
                                    NODE_OPTIONS: "--no-warnings" }});
        const options = Object.freeze({{ env }});
        function replaceEnvironment() {{
          for (const name in process.env) delete process.env[name];
          Object.assign(process.env, env);
        }}
        if (process.env.CHILD) open("a").prepare("SELECT ?").get(process.env.PYTHONPATH);
        else {{ {start}; }}
    """)
    assert [each["values"] for each in run.entries("run")] == [[f"/startup{os.pathsep}own"]]
    assert run.is_intact and not run.entries("unseen")


@only_built_in
def test_a_child_that_cannot_be_followed_is_said_to_be_unseen(watch):
    unseen = [
        *("python -I x", "python3.12 -uE x", "python -W error -S x", "true && sqlite3 a .dump"),
        *("env -i node x", "env A=1 python -Ic x", "env -u NODE_OPTIONS node", "env - node"),
        *("NODE_OPTIONS=--trace-exit node", "unset A PYTHONPATH; python", "sh -c 'sqlite3 a'"),
        *("echo x | timeout 5 ./sqlite3 a", "node --permission x"),
    ]
    followed = [
        *("python x -I", "python -c 'x; sqlite3 -I'", "python -m x -E", "python -Wignore::ImportS"),
        *("echo sqlite3", "sqlite3 --version", "env A=1 node -i", "export NODE_OPTIONS"),
        'NODE_OPTIONS="$NODE_OPTIONS --trace-exit" node',
    ]
    run = watch(f"""
        const file = process.env.WORKBENCH_CALL_LOG + "/journal.jsonl";
        const size = () => fs.statSync(file, {{ throwIfNoEntry: false }})?.size;
        const isUnseen = (...given) => {{
          const before = size();
          cp.spawnSync(...given, {{ env: {{ PATH: "/absent" }} }});
          return size() !== before;
        }};
        const commands = {json.dumps(unseen + followed)};
        say(JSON.stringify([commands.filter((each) => isUnseen("/bin/sh", ["-c", each])),
          isUnseen("sqlite3", ["a"]), isUnseen({sys.executable!r}, ["-I", "-c", ""])]));
    """)
    assert json.loads(run.stdout) == [unseen, False, True]
    passed = list(NodeReplay(run.call_log).advance(CallLogReader(run.call_log).new_entries()))
    assert passed == run.entries("unseen") and len(passed) == len(unseen) + 1


def test_each_call_is_blamed_on_its_own_line(watch):
    run = watch("""
        const db = open("a"), query = db.prepare("SELECT a FROM t");
        function once() { query.get(); }
        function often() { for (let n = 0; n < 3; n++) query.get(); }
        fs.mkdirSync("node_modules");
        fs.writeFileSync("node_modules/deep.js",
          "module.exports = function down(n, query) { n ? down(n - 1, query) : query.get(); }");
        function deep() { require("deep")(30, query); }
        once(); often(); deep(); once();
    """)
    callers = Counter(each.statement.caller.split(":")[0] for each in run.faithful())
    assert callers == {"app.cjs once": 2, "app.cjs often": 3, "app.cjs deep": 1}


def test_a_call_without_a_caller_has_that_of_the_one_before(tmp_path):
    call = {"op": "run", "connection": "c", "sql": "SELECT 1", "values": [], "named": {}, "rows": 1}
    call_log = [{"op": "open", "connection": "c", "copy": None, "foreignKeys": True, "node": "24"}]
    call_log += [call | {"caller": "a"}, call, call | {"caller": "b"}, call]
    with closing(NodeReplay(tmp_path)) as replay:
        _, *replayed = replay.advance(call_log)
    assert [each.call.statement.caller for each in replayed] == [*"aabb"]


def test_a_statement_that_fails_shows_no_value(watch):
    run = watch("""
        const db = open("a");
        for (const sql of ["SELECT 'it's MARK'", 'SELECT "MARK" FROM absent', "SELECT MARK FROM t",
                           "SELECT json_extract('{}', 'MARK')", "ATTACH 'MARK' AS other"])
          attempt(() => db.exec(sql));
    """)
    statements, _ = run.replay()
    assert len(statements) == 5 and "MARK" not in repr(statements)


@pytest.mark.parametrize(
    "sql",
    ["ATTACH '{}' AS b", "ATTACH '' || '{}' AS b", "VACUUM INTO '{}'", "ATTACH 'file:{}' AS b"],
)
def test_a_replica_reaches_no_other_file(tmp_path, sql):
    with closing(Replica(":memory:", foreign_keys=True).db) as db:
        with pytest.raises(sqlite3.Error) as caught:
            db.execute(sql.format(tmp_path / "real"))
        assert cause_of(caught.value) == "it names another file" and not list(tmp_path.iterdir())
        with pytest.raises(sqlite3.Error) as caught:
            db.execute("SELECT * FROM authorizations")
        assert cause_of(caught.value) == "no such table: authorizations"


@pytest.mark.parametrize(
    ("sql", "values", "named", "expected"),
    [
        ("SELECT ?, ?", ["a"], {}, ("a", None)),
        ("SELECT ?2, ?1", [], {"1": "a", "2": "b"}, ("b", "a")),
        ("SELECT [it's], :é, ? FROM (SELECT 1 AS [it's])", ["b"], {"é": "a"}, (1, "a", "b")),
    ],
)
def test_values_are_bound_as_node_binds_them(sql, values, named, expected):
    with closing(sqlite3.connect(":memory:")) as db:
        entry = {"sql": sql, "values": values, "named": named}
        assert db.execute(*bound(entry)).fetchone() == expected
