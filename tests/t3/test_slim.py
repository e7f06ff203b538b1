"""T3's files are diagnosed and shrunk without the libraries that only the full package has."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.t3.shrinking.test_drops import v1_events
from tests.t3.traces.support import streaming
from workbench import diagnose, shrink, write_incident
from workbench.bundled import DATA
from workbench.t3.pipeline.v1.pipeline import Pipeline

SLIM = """
import sys
sys.modules.update(dict.fromkeys("sqlalchemy numpy pandas matplotlib aiohttp IPython".split()))
from workbench.cli import main
main()
"""
INSTALL = "comes with the full package"


def slim(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", SLIM, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


@pytest.fixture
def database(tmp_path):
    return write_incident("cumulative-tool-output", tmp_path / "state.sqlite")


def test_a_database_has_the_same_findings_and_what_needs_the_model_is_unseen(database):
    found, full = slim("diagnose", database, "--json"), json.loads(diagnose(database).to_json())
    assert full["findings"][0]["saving"] and full["tables"]["serving"]["rows"]
    assert found["findings"] == [each | {"saving": None} for each in full["findings"]]
    assert found["tables"]["serving"]["rows"] == []
    assert [each for each in found["unexamined"] if INSTALL not in each] == full["unexamined"]
    assert sum(INSTALL in each for each in found["unexamined"]) == 1


def test_a_log_has_the_same_totals():
    log = DATA / "sample.jsonl.gz"
    found = slim("diagnose", log, "--json")
    assert found["totals"]["events"] and found["totals"] == diagnose(log).totals


def test_a_trace_has_the_same_diagnosis(tmp_path):
    trace = streaming(lambda progress: 1 + 30 * progress).write(tmp_path)
    found = slim("diagnose", trace, "--json")
    assert found["findings"] and found == json.loads(diagnose(trace).to_json())


def test_a_drop_is_the_same_and_is_verified_by_rows_and_swapped_in(tmp_path):
    database, copy = tmp_path / "state.sqlite", tmp_path / "copy.sqlite"
    with Pipeline(database) as pipeline:
        pipeline.load(v1_events())
    full = shrink(database, tmp_path / "full.sqlite", drop="deleted")
    made = slim("shrink", database, "--into", copy, "--drop", "deleted", "--json")
    assert made["dropped_rows"] and made["dropped_rows"] == full.dropped_rows
    assert any("The rows behind the snapshot" in each for each in made["verified"])
    assert any(each.startswith("Snapshots") and INSTALL in each for each in made["unchecked"])
    slim("swap", database, copy)
    assert database.stat().st_size == full.after_bytes


PROGRAM = """
import sqlite3, sys
db = sqlite3.connect("")
db.execute("CREATE TABLE orders (customer)")
with db:
    db.executemany("INSERT INTO orders VALUES (?)", ([n] for n in range(2000)))
for customer in range(int(sys.argv[1]) * {}):
    db.execute("SELECT 1 FROM orders WHERE customer = ?", [customer]).fetchall()
"""


def test_what_the_slim_package_saves_becomes_a_page_without_charts(tmp_path, monkeypatch, database):
    monkeypatch.chdir(tmp_path)
    for side, times in (("old", 1), ("new", 2)):
        Path(side).mkdir()
        Path(side, "shop.py").write_text(PROGRAM.format(times))
    sized = ["--set", "n=10,20,40", "--", sys.executable]
    saved = {
        "old": slim("record", "--json", "--keep", "kept", *sized, "old/shop.py", "{n}"),
        "new": slim("record", "--json", *sized, "new/shop.py", "{n}"),
        "tuning": slim("tune", "kept", "--json"),
        "diagnosis": slim("diagnose", database, "--json"),
        "diff": slim("diff", "new", "old", "--json", "--", sys.executable, "shop.py", "10"),
    }
    for name, found in saved.items():
        Path(f"{name}.json").write_text(json.dumps(found))
    for names, said in {
        ("old",): "grows linearly",
        ("old", "new"): "regression",
        ("tuning",): "CREATE INDEX",
        ("diagnosis",): "cumulative-tool-output",
        ("diff",): "improvement",
    }.items():
        files = [f"--results={name}.json" for name in names]
        page = Path(slim("report", *files, "--out", "-".join(["page", *names])).strip()).read_text()
        assert said in page and "<svg" not in page
        assert said in slim("report", *files, "--markdown")
