"""A Python program prints the same, and ends the same, whether or not it is recorded.

`PYTHONS` may name further interpreters to try, separated as in `PATH`.
"""

import json
import os
import subprocess
import sys

import pytest

from tests.support import run_process
from workbench import record

PYTHONS = [sys.executable, *filter(None, os.environ.get("PYTHONS", "").split(os.pathsep))]
START = """import sqlite3, sys
db = sqlite3.connect("app.sqlite", isolation_level=None)
db.execute("CREATE TABLE t (a, b)")
"""
PROGRAMS = {
    "adapters and containers": """
import io
class Loud(dict):
    def __getitem__(self, key): print("get", key); return 1.5
    def items(self): print("items"); return super().items()
class Conforms:
    def __conform__(self, _): print("conform"); return "it's"
class Sql(str):
    def __hash__(self): print("hash"); return 0
sqlite3.register_adapter(io.BytesIO, io.BytesIO.read)
sqlite3.register_adapter(bool, lambda value: print("bool") or -7)
db.execute("INSERT INTO t VALUES (?, ?)", [io.BytesIO(b"bytes"), Conforms()])
db.execute(Sql("INSERT INTO t VALUES (:a, :a)"), Loud(a=1))
db.executemany("INSERT INTO t VALUES (?2, 1-?1)", (print("draw") or (True, n) for n in (1, 2)))
print(db.execute("SELECT * FROM t").fetchall())
""",
    "callbacks": """
ticks = []
db.set_authorizer(lambda *given: print(given) or 0)
db.set_trace_callback(print)
db.set_progress_handler(lambda: ticks.append(1), 1)
db.text_factory = lambda text: print("text", text) or text
db.create_function("f", 1, lambda value: print("f") or value)
for _ in range(2):
    db.execute('INSERT INTO t ("a") SELECT f("text")')
    print(db.execute('SELECT count(*), "a" FROM t').fetchall(), len(ticks))
""",
    "counters of changes": """
db.execute("INSERT INTO t VALUES (1, 2), (3, 4)")
db.execute("INSERT INTO t SELECT changes(), last_insert_rowid()")
print(db.execute("SELECT changes(), * FROM t").fetchall(), db.total_changes)
""",
    "warnings": """
import datetime, warnings
warnings.simplefilter("always")
sqlite3.register_adapter(complex, lambda _: warnings.warn("adapted", stacklevel=2))
db.execute("SELECT ?, ?", [1j, datetime.date(2000, 1, 1)])
db.cursor().executemany("INSERT INTO t VALUES (?, 1)", [[1j]])
if sys.version_info < (3, 14):
    db.execute("SELECT :name", [1])
    db.set_trace_callback(trace_callback=None)
db.close()
""",
    "errors": """
import traceback
for attempt in (
    lambda: db.execute("SELECT * FROM missing"),
    lambda: db.execute("SELECT ?"),
    lambda: db.execute(None),
    lambda: db.cursor().execute(sql="SELECT 1"),
    lambda: db.executemany("INSERT INTO t VALUES (?, ?)", 5),
    lambda: db.executemany("INSERT INTO t VALUES (1, ?)", ([1 / n] for n in (1, 0))),
    lambda: db.execute("SELECT 1; SELECT 2"),
    lambda: db.execute("SELECT '\\\\ud800'".encode().decode("unicode_escape")),
    lambda: db.execute("SELECT json(column1) FROM (VALUES (1), (2), ('{'))").fetchall(),
    lambda: sqlite3.Cursor.__new__(sqlite3.Cursor).execute("SELECT 1"),
    lambda: (cursor := db.cursor(), db.close(), cursor.execute("SELECT 1")),
):
    try:
        attempt()
    except Exception:
        traceback.print_exc()
db.execute("SELECT 1")
""",
    "modules of its own": """
for name in "platform json token inspect ctypes typing hashlib mmap dataclasses pathlib".split():
    if name not in sys.modules:
        open(name + ".py", "w").write("WHOSE = 'mine'")
        sys.path_importer_cache.clear()
        print(name, __import__(name).WHOSE)
print(db.execute('SELECT count("a") FROM t').fetchall())
print(len(sys.path), "sitecustomize" in sys.modules)
""",
    "descriptors": """
import os
print(sorted(os.listdir("/dev/fd")))
db.close()
os.closerange(3, 100)
own = [open(f"{n}.txt", "w") for n in range(9)]
sqlite3.connect(":memory:").execute("SELECT 1, 2")
print([os.path.getsize(each.name) for each in own])
""",
    "a child's environment": """
import subprocess
subprocess.run([sys.executable, "-c", "import os; print(sorted(os.environ))"], env={"A": "1"})
subprocess.run(["/usr/bin/env"], env={"A": "1"})
""",
    "a locked database": """
import subprocess
db.close()
hold = "import sqlite3; db = sqlite3.connect('app.sqlite'); db.execute('BEGIN EXCLUSIVE'); "
pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
holder = subprocess.Popen([sys.executable, "-uc", hold + "input('held')"], **pipes)
holder.stdout.read(4)
import os; os.link("app.sqlite", "same.sqlite")
db = sqlite3.connect("same.sqlite", timeout=0)
try:
    db.execute("SELECT * FROM t")
except sqlite3.Error as error:
    print(error)
print(sqlite3.connect("same.sqlite", timeout=3600).execute("PRAGMA busy_timeout").fetchall())
holder.communicate(b"\\n")
print(db.execute("SELECT * FROM t").fetchall())
""",
    "its write-ahead log": """
db.execute("PRAGMA journal_mode = WAL")
db.execute("INSERT INTO t VALUES (1, 2)")
other = sqlite3.connect("app.sqlite")
other.execute("SELECT * FROM t").fetchall()
import os
before = os.stat("app.sqlite").st_mtime_ns
other.close()
print(os.stat("app.sqlite").st_mtime_ns == before)
""",
    "an alarm's exception": """
import signal
def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring)
for turn in range(1500):
    try:
        signal.setitimer(signal.ITIMER_REAL, (10 + turn % 490) / 1e6)
        for n in range(10**7):
            for row in db.execute(f"SELECT ? AS c{n % 50} UNION SELECT 0", [n]): pass
        print("lost")
    except TimeoutError:
        pass
""",
    "an exception that drops a cursor": """
db.execute("INSERT INTO t VALUES (1, 2), (3, 4), (5, 6)")
def leave_early():
    for row in db.execute("SELECT * FROM t"):
        raise KeyError(row)
for attempt in (leave_early, lambda: print(db.execute("SELECT a FROM t"), {}[0])):
    try:
        attempt()
    except KeyError as error:
        print(error)
""",
    "a wide select": """
columns = ", ".join(f"a AS c{n}" for n in range(300))
print(len(db.execute(f"SELECT {columns}, count(*) FROM t").fetchone()))
""",
}


@pytest.fixture(params=[*PYTHONS, "without symbols"])
def python(request):
    if request.param == "without symbols":
        return request.getfixturevalue("python_without_symbols")
    return request.param


@pytest.mark.parametrize("code", PROGRAMS.values(), ids=PROGRAMS)
def test_the_program_cannot_tell(python, code, tmp_path, monkeypatch, capfd):
    def outcome(run):
        (folder := tmp_path / "app").mkdir()
        monkeypatch.chdir(folder)
        (folder / "app.py").write_text(START + code)
        found = run([python, "-u", "app.py"]), *capfd.readouterr()
        folder.rename(tmp_path / str(len(list(tmp_path.iterdir()))))
        return found

    def recorded(words, **options):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "__stdout__", sys.stdout)  # so that it has two streams of its own
            results = record(words, **options)
        assert results.value("statements"), results.notes
        return any(note.kind == "failure" for note in results.notes)

    alone = outcome(lambda words: subprocess.run(words, close_fds=False).returncode != 0)
    assert not alone[0] or code is PROGRAMS["errors"], alone
    assert outcome(recorded) == alone
    assert outcome(lambda words: recorded(words, keep="kept")) == alone


def test_a_recording_holds_the_values_that_sqlite_got(python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record([python, "-c", START + PROGRAMS["adapters and containers"]], keep="kept")
    entries = map(json.loads, (tmp_path / "kept/journal.jsonl").read_text().splitlines())
    assert [each["values"] or each["named"] for each in entries if "INSERT" in str(each)] == [
        [{"blob": "Ynl0ZXM="}, "it's"],
        {"a": {"real": "1.5"}},
        [{"integer": "-7"}, {"integer": "1"}],
        [{"integer": "-7"}, {"integer": "2"}],
    ]


def test_a_connection_collected_while_another_opens_waits_for_no_lock(
    python, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    code = """
import gc, os
gc.disable()
db.execute("SELECT 1")
del db
attempts = []
def hear(event, _):
    if event == "os.listdir": gc.collect()
    if event == "os.mkdir": attempts.append(1)
    if len(attempts) > 50: os._exit(1)
sys.addaudithook(hear)
sqlite3.connect("app.sqlite").execute("SELECT 2")
"""
    results = record([python, "-c", START + code], keep="kept")
    assert [note.text for note in results.notes if note.kind == "failure"] == []
    assert results.value("statements") == 3


def test_the_program_inherits_open_descriptors():
    reading, writing = os.pipe()
    code = f"import os, sqlite3; sqlite3.connect('').execute('SELECT 1'); os.write({writing}, b'!')"
    done = run_process("record", "--", sys.executable, "-c", code, pass_fds=[writing])
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert (done.returncode, pipe.read()) == (0, b"!")
