import errno
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import command, run_process
from workbench import History, InputError, Results, check_budgets, compare, record

SHOP = [sys.executable, Path(__file__).with_name("shop.py")]
QUERIES = """
import os, sqlite3
def queries(count):
    db = sqlite3.connect(":memory:")
    for _ in range(count):
        db.execute("SELECT 1").fetchall()
"""


def python(code):
    return [sys.executable, "-c", QUERIES + code]


@pytest.fixture(scope="module")
def shop():
    return record([*SHOP, "{n}"], n=[10, 40, 160, 640])


def test_a_sweep_counts_every_statement_and_fits_their_growth(shop):
    assert shop.value("statements", n=10) == 2 + 2 + 1 + 10
    assert shop.value("rows_read", n=10) == 20
    growth = shop.growth("vm_steps")
    assert (growth.shape, growth.cause[0]) == (
        "quadratic",
        "SELECT price FROM line WHERE order_id = ?",
    )
    first = shop.by_statement().iloc[0]
    assert (first.calls, first.plan) == (640, "SCAN line") and first.caller.endswith(":9")


def test_the_scan_in_a_loop_ranks_above_the_loop(shop):
    scan, loop = shop.findings
    assert (scan.cause, loop.cause) == ("missing-index", "lookups-in-a-loop")
    assert scan.evidence["statement"] == loop.evidence["statement"] and "640" in loop.summary


def test_a_thousand_kinds_of_statement_are_all_counted():
    code = "db = sqlite3.connect('')\nfor n in range(1000): db.execute(f'SELECT 1 AS c{n}')"
    assert len(record(python(code)).row("statements").causes) == 1000


def test_no_value_is_kept(shop):
    inline = record(python("sqlite3.connect(':memory:').execute(\"SELECT 'a secret'\")"))
    for results in (shop, inline):
        assert "secret" not in results.to_json() + repr(results) + results._repr_html_()


def test_its_results_go_through_the_gate_and_the_charts(shop, tmp_path):
    cheaper = record(python("queries({n})"), n=[10, 40, 160, 640])
    cheaper.save(tmp_path / "1.json")
    shop.save(tmp_path / "2.json")
    assert Results.load(tmp_path / "2.json") == shop
    failure = compare(tmp_path / "1.json", tmp_path / "2.json").failures[0]
    assert failure.reproduce.startswith("workbench record --set n=10,40,160,640 -- python")
    assert failure.causes[0][0].startswith("SELECT price")
    assert "stepped at" in History.load(tmp_path).plot("vm_steps").get_title("left")
    assert "quadratic" in shop.plot("vm_steps").get_title("left")
    budget = '{ study = "record", metric = "statements", growth = "flat" }'
    (tmp_path / "b.toml").write_text(f"format = 1\nbudget = [{budget}]")
    assert not check_budgets(shop, tmp_path / "b.toml")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_count_once_however_they_start_and_end():
    results = record(
        python(f"""
import subprocess, sys
queries(1)
subprocess.run([sys.executable, "-c", {QUERIES + "queries(10)"!r}])
if not os.fork():
    queries(100)
    os.kill(os.getpid(), 9)
os.wait()
""")
    )
    assert results.value("statements") == 111


@pytest.mark.slow
def test_a_test_suite_that_uses_the_costs_fixture_is_recorded_too(tmp_path):
    test = "def test(costs):\n    with costs.at_most(statements=3):\n        queries(3)"
    (tmp_path / "test_shop.py").write_text(QUERIES + test)
    pytest_alone = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest"]
    done = run_process("record", "--json", "--", *pytest_alone, cwd=tmp_path)
    assert done.returncode == 0 and "1 passed" in done.stderr
    assert json.loads(done.stdout)["rows"][0]["value"] == 3


def test_a_python_without_the_workbench_keeps_its_own_sitecustomize(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "é v"], check=True)
    (tmp_path / "sitecustomize.py").write_text("COUNT = 4")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    code = QUERIES + "import sitecustomize; queries(sitecustomize.COUNT)"
    assert record([tmp_path / "é v/bin/python", "-c", code]).value("statements") == 4


def test_a_failing_command_exits_1_with_its_own_output_and_fails_the_gate(tmp_path):
    done = run_process("record", "--json", "--", *python("queries(2); raise SystemExit('broken')"))
    assert done.returncode == 1 and "broken" in done.stderr and "status 1" in done.stderr
    (tmp_path / "new.json").write_text(done.stdout)
    assert compare(record(python("queries(5)")), tmp_path / "new.json").failures[0].kind == "error"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", *python("pass")], "no SQL was seen. It sees the sqlite3 module"),
        (["--", *python("import apsw; apsw.Connection('').execute('SELECT 1')")], "on apsw"),
        (["--", "no-such-program"], "cannot run it"),
        (["--set", "n=1,2", "--", *SHOP], "has no {n}"),
    ],
)
def test_what_cannot_be_measured_exits_2_and_says_why(cli, words, message):
    assert message in cli("record", *words).refusal()


def test_sql_on_another_driver_beside_sqlite3_leaves_the_totals_missing():
    results = record(python("queries(1); import apsw; apsw.Connection('').execute('SELECT 1')"))
    assert {row.value for row in results.rows} == {None} and "apsw" in results.notes[0].text


def test_a_setting_needs_a_value():
    with pytest.raises(InputError, match="one or more"):
        record("echo {n}", n=[])


SLOW_TO_STOP = """
import signal, sys, time
heard = []
signal.signal(signal.SIGINT, lambda *_: heard.append(1))
queries(7)
print(os.getpid(), flush=True)
while not heard:
    time.sleep(0.01)
print("cleaning up", flush=True)
sys.stdin.read()
queries(1)
print("heard", len(heard))
"""


@pytest.fixture
def recorder():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = command("record", "--json", "--", *python(SLOW_TO_STOP))
    with subprocess.Popen(words, start_new_session=True, text=True, **pipes) as process:
        process.child = int(process.stderr.readline())
        yield process
        process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_reaches_the_command_once_and_it_takes_its_time(recorder, send):
    send(recorder.pid, signal.SIGINT)
    assert recorder.stderr.readline() == "cleaning up\n"
    with pytest.raises(subprocess.TimeoutExpired):
        recorder.wait(4)
    out, err = recorder.communicate()
    assert (recorder.returncode, json.loads(out)["rows"][0]["value"]) == (130, 8)
    assert "heard 1" in err


def test_a_second_ctrl_c_kills_the_command_and_keeps_what_was_measured(recorder):
    os.killpg(recorder.pid, signal.SIGINT)
    assert recorder.stderr.readline() == "cleaning up\n"
    while psutil.pid_exists(recorder.child):
        os.kill(recorder.pid, signal.SIGINT)
        with suppress(psutil.Error):
            psutil.Process(recorder.child).wait(1)
    assert json.loads(recorder.stdout.read())["rows"][0]["value"] == 7
    assert recorder.wait() == 130


CHILD = f"""
import subprocess, sys
queries(1)
child = [sys.executable, "-c", {QUERIES + "queries(10)"!r}]
"""


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(child, env={})",
        "subprocess.run(child, env={'PYTHONPATH': '.'}, close_fds=False)",
        "os.environ.clear(); subprocess.run(child)",
        "os.environ.clear(); import shlex; os.system(shlex.join(child))",
        "subprocess.run(['/bin/sh', '-c', '\"$@\"', 'sh', *child], env={})",
        "os.execve(child[0], child, {})",
        "os.environ.clear(); os.execv(child[0], child)",
        "os.fork() or (__import__('time').sleep(0.5), queries(10))",
    ],
)
def test_a_child_is_followed_whatever_its_environment_and_after_its_parent(start):
    assert record(python(CHILD + start)).value("statements") == 11


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ("subprocess.run([child[0], '-I', *child[1:]])", "-I"),
        ("subprocess.run([child[0], '-X', 'utf8', '-uE', *child[1:]])", "-E"),
        ("subprocess.run(['env', '-i', *child])", "env -i"),
        ("os.system('true && sqlite3 :memory: .quit')", "sqlite3 shell"),
        ("os.system(f'PYTHONPATH=src {child[0]} -c 1')", "another PYTHONPATH"),
        (
            "subprocess.run(['sh', '-s', child[0]], input="
            "b'export PYTHONPATH=src; $1 -c \"import time; time.sleep(1)\"')",
            "another PYTHONPATH",
        ),
    ],
)
def test_a_child_that_shuts_the_probe_out_leaves_the_totals_missing(start, reason):
    results = record(python(CHILD + start))
    assert {row.value for row in results.rows} == {None} and reason in results.notes[0].text


def test_a_command_may_set_its_own_path_through_env(tmp_path):
    (tmp_path / "mine.py").write_text(QUERIES)
    words = "env", f"PYTHONPATH={tmp_path}", sys.executable, "-c", "import mine; mine.queries(3)"
    assert record(words).value("statements") == 3


def test_a_child_that_goes_on_running_leaves_the_totals_missing(monkeypatch, tmp_path):
    monkeypatch.setattr("workbench.recording.command._SURVIVOR_SECONDS", 0)
    monkeypatch.setattr(sys, "stdout", sys.__stdout__)
    os.mkfifo(gate := tmp_path / "gate")
    results = record(python(f"queries(1); os.fork() or open({str(gate)!r}).read()"))
    gate.write_text("")
    assert results.value("statements") is None and "left python" in results.notes[0].text


def test_the_line_that_added_calls_is_blamed_and_not_the_first_to_run_them():
    code = """
db = sqlite3.connect("")
def old():
    for _ in range(30): db.execute("SELECT 1, 2")
def new(count):
    for _ in range(count): db.execute("SELECT 1, 2")
old(), new({})
"""
    base, branch = (record(python(code.format(count))) for count in (0, 20))
    assert "__main__.new:" in repr(compare(base, branch))
    assert "__main__.old:" not in repr(compare(base, branch))


@pytest.mark.parametrize("limit", [10, 70_000])
def test_a_probe_that_cannot_write_lets_the_program_finish_and_says_so(limit, capsys):
    code = f"""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
db = sqlite3.connect(":memory:")
print(sum(db.execute(f"SELECT 1 AS c{{n}}").fetchone()[0] for n in range(1500)))
"""
    with suppress(InputError):  # if it saw nothing at all
        results = record(python(code))
        assert results.value("statements") is None and "stopped measuring" in repr(results)
    assert capsys.readouterr().out == "1500\n"


def test_a_full_disk_for_the_recording_is_named_and_the_counts_are_kept(cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr("shutil.move", full)
    done = cli("record", "--json", "--keep", "kept", "--", *python("queries(3)"))
    assert (done.status, json.loads(done.out)["rows"][0]["value"]) == (2, 3)
    assert "kept: the recording could not be kept: no space" in done.err
    assert list(Path().iterdir()) == []


def test_a_point_at_which_nothing_was_seen_is_missing_and_not_zero():
    results = record(python("queries({n})"), n=[0, 3])
    assert [results.value("statements", n=n) for n in (0, 3)] == [None, 3]


def test_a_program_that_mocks_what_the_probe_uses_is_still_counted():
    code = """
from unittest import mock
with mock.patch("json.dumps") as dumps, mock.patch("io.open"), mock.patch("builtins.open"):
    queries(2)
assert not dumps.called
"""
    assert record(python(code)).value("statements") == 2


def test_no_value_is_kept_from_double_quotes_a_broken_statement_or_the_command():
    code = """
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE t (name)")
db.execute('SELECT coalesce("name", "a secret") FROM t WHERE "secret" < name')
try:
    db.execute("INSERT INTO t VALUES ('O'secret Brien')")
except sqlite3.Error:
    pass
"""
    results = record([*python(code), "--pin", "9753", "-psecret", "--who=secret", "secret"])
    assert results.environment["command"].endswith("--pin '…' '…' '--who=…' '…'")
    assert "secret" not in results.to_json() and "coalesce(name, ?)" in results.to_json()
