"""The general layers stand alone, and each kind of addition takes one file."""

import graphlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from tests.support import run_process
from workbench import write_incident

ROOT = Path(__file__).parents[1]
ADDITIONS = dict(
    re.findall(
        r"^```python\n# (\S+\.py)\n(.*?)^```",
        (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"),
        re.DOTALL | re.MULTILINE,
    )
)
OWN_STUDY = """
import sys
from types import SimpleNamespace
from workbench import History, Metric, Parameter, Reading, Results, Study
from workbench import check_budgets, compare, sweep
from workbench.cli import main

def measure(point):
    yield Reading("latency_ms", point["n"], samples=(point["n"], point["n"] + 1))
    yield Reading("lookups", point["n"], {"the cache": point["n"]}, ceiling=5)

# Names that T3's studies use too.
STUDY = Study(
    name="transfer",
    question="?",
    parameters=[Parameter("n", (1, 10, 100)), Parameter("generation", (7,))],
    variants=[SimpleNamespace(name="raw")],
    metrics=[Metric("latency_ms", "ms", "time")],
    measure=measure,
)

if __name__ == "__main__":
    sweep(STUDY).save("runs/1.json")
    results = Results.load("runs/1.json")
    verdict = compare(results, sweep(STUDY))
    assert {change.kind for change in verdict.failures} == {"over budget"}
    print(results, results._repr_html_(), verdict, verdict.to_markdown())
    print(check_budgets(results, "budgets.toml"))
    for ax in results.plot("latency_ms"), History.load("runs").plot("lookups"):
        print([text.get_text() for text in ax.figure.findobj(lambda a: hasattr(a, "get_text"))])
    sys.argv = ["workbench", "report", "mine:STUDY", "--jobs", "1"]
    try:
        main()
    finally:
        print(open("report/index.html", encoding="utf-8").read())
        print([name for name in sys.modules if name.startswith("workbench.")])
"""


def test_no_module_imports_itself_however_indirectly():
    graph = grimp.build_graph("workbench", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules


@pytest.mark.slow
def test_someones_own_study_neither_loads_nor_mentions_t3(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "mine.py").write_text(OWN_STUDY)
    budget = '{ study = "transfer", metric = "lookups", growth = "linear" }'
    (tmp_path / "budgets.toml").write_text(f"format = 1\nbudget = [{budget}]")
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "workbench.results.charts" in done.stdout and "100 ms" in done.stdout
    assert re.findall(r"(?i).{0,30}\b(?:t3|node)\b.{0,30}", done.stdout) == []


@pytest.fixture
def extended(tmp_path):
    """Runs the command from a copy of the package, with one of the manual's files added."""

    def run(name, *arguments):
        for folder in ("workbench", "data"):
            shutil.copytree(ROOT / folder, tmp_path / folder)
        (path,) = [each for each in ADDITIONS if each.endswith(name)]
        (tmp_path / path).write_text(ADDITIONS[path], encoding="utf-8")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = run_process(*arguments, "--json", cwd=tmp_path, env=environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_study_is_added_in_one_file(extended):
    rows = extended("log_size.py", "run", "log-size", "--variant", "routed", "--jobs", 1)["rows"]
    assert [(row["value"], row["unit"]) for row in rows] == [(n + 1, "count") for n in (1, 10, 100)]


def test_a_variant_is_added_in_one_file(extended):
    run = "run", "snapshot-size", "--set", "turns=1", "--jobs", 1, "--variant", "slimmed"
    rows = extended("mine.py", *run, "--variant", "mine:NoPayloads")["rows"]
    sizes = {row["variant"]: row["value"] for row in rows if row["metric"] == "json_bytes"}
    assert 0 < sizes["no-payloads"] < sizes["slimmed"]


@pytest.mark.slow
def test_a_diagnosis_rule_is_added_in_one_file(extended, tmp_path):
    path = write_incident("token-sized-events", tmp_path / "state.sqlite")
    findings = extended("heavy_indexes.py", "diagnose", path)["findings"]
    assert "heavy-index" in [finding["cause"] for finding in findings]
