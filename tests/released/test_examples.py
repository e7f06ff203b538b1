"""The release's own examples, and a notebook of its, run unchanged and give what they promised."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

from workbench.bundled import DATA

_, *PARTS = re.split(
    r"^## (\w+)$", (Path(__file__).parent / "stored/examples.txt").read_text("utf-8"), flags=re.M
)
PAGES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
# What each page's examples print. Most of them also assert for themselves.
PRINTED = {
    ("README", "sh"): ["cumulative-tool-output (high)", "rawOutput.content", "Passed"],
    ("README", "python"): ["vm_steps of rescan: linear", "projection_thread_activities"],
    ("commands", "sh"): ["by_kind", "projection_thread_activities", '"snapshotSequence":20'],
    ("diagnosis", "python"): [],
    ("diagnosis", "sh"): ["sample.jsonl.gz"],
    ("gate", "sh"): ["Passed"],
    ("invariants", "sh"): ["rule W5 holds"],
    ("lean", "python"): [],
    ("parity", "python"): ["no-checkpoints"],
    ("programs", "sh"): ["SELECT price FROM line WHERE order_id = ?", "quadratic", "per row"],
    ("programs", "python"): [],
    ("python", "python"): ["CREATE TABLE item", "second-column", "level-9", "stored"],
    ("shrinking", "sh"): ["smaller.sqlite", "integrity_check"],
    ("tuning", "sh"): ["ON tickets(agent)", "CREATE INDEX by_agent"],
    ("tuning", "python"): ["CREATE INDEX by_agent ON tickets (agent)"],
    ("workloads", "python"): ["1486"],
}


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.S | re.M)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "language"), PRINTED)
def test_the_examples_of_a_page(page, language):
    shutil.copytree(DATA, "data")
    runner = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
    code = "".join(examples(page, language))
    done = subprocess.run([*runner, code], capture_output=True, encoding="utf-8")
    assert code and done.returncode == 0, done.stderr
    assert [each for each in PRINTED[page, language] if each not in done.stdout] == [], done.stdout


def test_a_study_and_a_variant_in_a_users_own_files(cli):
    study, variant, _ = examples("architecture", "python")
    Path("released_study.py").write_text(study)
    Path("released_variant.py").write_text(variant)
    rows = json.loads(cli("run", "released_study:STUDY", "--jobs", 1, "--json").out)["rows"]
    assert [row["value"] for row in rows if row["metric"] == "events"] == [2, 11, 101]

    variants = ["--variant", "slimmed", "--variant", "released_variant:NoPayloads"]
    run = cli("run", "snapshot-size", "--set", "turns=1", *variants, "--jobs", 1, "--json")
    rows = json.loads(run.out)["rows"]
    sent = {row["variant"]: row["value"] for row in rows if row["metric"] == "json_bytes"}
    assert sent["no-payloads"] < sent["slimmed"]


def test_the_example_of_a_diagnosis_rule_makes_a_finding():
    rule = {}
    exec(examples("architecture", "python")[2], rule)
    index = SimpleNamespace(name="by_kind", table="step", disk_bytes=500)
    facts = SimpleNamespace(storage=SimpleNamespace(trees=[index], file_bytes=1000), tree=str)
    (finding,) = rule["RULES"][0](facts)
    assert (finding.cause, finding.severity, finding.saving) == ("heavy-index", "high", None)


SHOP = """
import sqlite3
import pytest

class Shop:
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
        self.db.executescript("CREATE TABLE orders (open); INSERT INTO orders VALUES (1);" + INDEX)

    def archive_orders(self, n):
        self.db.executemany("INSERT INTO orders VALUES (?)", [[0]] * n)

    def list_orders(self):
        return [self.db.execute("SELECT * FROM orders WHERE open = 1").fetchall() for _ in QUERIES]

@pytest.fixture
def shop():
    return Shop()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("index", "queries", "failed"), [("CREATE INDEX by_open ON orders (open)", 2, 0), ("", 3, 3)]
)
def test_the_costs_fixture_passes_a_good_shop_and_fails_a_bad_one(
    pytester, monkeypatch, index, queries, failed
):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # or no benchmark would run
    tests = examples("README", "python")[0] + examples("gate", "python")[0]
    pytester.makepyfile(f"INDEX, QUERIES = {index!r}, range({queries})\n{SHOP}{tests}")
    run = pytester.runpytest_subprocess("--benchmark-max-time=0.01", "--benchmark-json=b.json")
    run.assert_outcomes(passed=4 - failed, failed=failed)
    (benchmark,) = json.loads((pytester.path / "b.json").read_bytes())["benchmarks"]
    assert benchmark["extra_info"]["statements"] == queries


@pytest.mark.slow
def test_the_tour_runs_as_users_hold_it(stored, tmp_path):
    """`workbench lab` never overwrites a notebook, so users keep the release's."""
    tour = nbformat.read(stored("00-tour.ipynb"), as_version=4)
    NotebookClient(tour, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [each.get("data", {}) for cell in tour.cells for each in cell.get("outputs", ())]
    said = "\n".join(each.get("text/plain", "") for each in shown)
    claims = ["rescan: grows linearly", "routed: stays flat", "dead-threads", "after: stays flat"]
    assert [each for each in (*claims, "SELECT price FROM line") if each not in said] == []
    assert any("image/png" in each for each in shown)
