"""Files that the release wrote open whole. They were made from `data/sample.jsonl.gz`.

Never write them again: they stand for what is on users' disks.
"""

import gzip
import json
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support import command
from workbench import Results, check_budgets, compare, diagnose, open_source, workload
from workbench.experiment.catalog import find_study

STORED = Path(__file__).parent / "stored"
RUNS = (STORED / "runs.txt").read_text(encoding="utf-8").splitlines()
FACTS = json.loads((STORED / "facts.json").read_bytes())


def unpacked(name, folder):
    (folder / name).write_bytes(gzip.decompress((STORED / f"{name}.gz").read_bytes()))
    return folder / name


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.split()[0])
def test_saved_results_open_whole_and_compare_with_a_new_run(cli, tmp_path, run):
    path = unpacked(f"results-{run.split()[0]}.json", tmp_path)
    saved, written = Results.load(path), json.loads(path.read_bytes())
    for row, reread in zip(written["rows"], json.loads(saved.to_json())["rows"], strict=True):
        assert row.items() <= reread.items()

    Path("new.json").write_text(cli("run", *shlex.split(run), "--jobs", 1, "--json").out)
    verdict, declared = compare(saved, "new.json"), find_study(run.split()[0]).declared()
    for old, new in verdict.pairs:
        assert new.metric in declared
        assert old is None or (old.unit, old.kind, old.better) == (new.unit, new.kind, new.better)
    assert [change for change in verdict.changes if change.kind == "missing"] == []
    assert verdict, verdict


def test_two_saved_files_are_judged_by_the_rules_that_their_study_had(tmp_path):
    saved = Results.load(unpacked("results-transfer.json", tmp_path))
    over = [replace(row, value=row.ceiling + 1) for row in saved.rows if row.ceiling]
    for variant, passes in (("raw", True), ("mine", False)):
        results = Results(tuple(replace(row, variant=variant) for row in over[:1]))
        assert bool(compare(results, results)) == passes
    assert "carries over" in repr(saved)


def test_saved_budgets_pass_and_fail_as_they_did(tmp_path):
    verdict = check_budgets(unpacked("results-delta-cost.json", tmp_path), STORED / "budgets.toml")
    assert {(each.row.variant, each.row.metric) for each in verdict.failures} == {
        ("rescan", "rows_read"),
        ("rescan", "scans"),
    }


def test_a_saved_profile_gives_the_same_workload():
    events = list(workload(STORED / "profile.toml", turns=2).events())
    assert [len(events), events[-1].event_id] == FACTS["profile"]


@pytest.mark.parametrize("name", ["routed.sqlite.gz", "lean.sqlite.gz", "scrubbed.jsonl.gz"])
def test_a_saved_log_has_every_event_and_gives_the_same_snapshot(cli, name):
    with open_source(STORED / name) as source:
        assert sum(1 for _ in source.events()) == FACTS["events"]
    snapshot = cli("snapshot", STORED / name, "--thread", FACTS["thread"]).out
    assert snapshot.encode() == gzip.decompress((STORED / "snapshot.json.gz").read_bytes())


def test_a_new_diagnosis_has_all_that_a_saved_one_had(tmp_path):
    saved = json.loads(unpacked("diagnosis.json", tmp_path).read_bytes())
    new = json.loads(diagnose(unpacked("incident.sqlite", tmp_path)).to_json())
    assert saved.keys() <= new.keys() and new["format"] == 1
    assert saved["totals"].items() <= new["totals"].items()
    assert saved["findings"][0].keys() <= new["findings"][0].keys()
    assert saved["findings"][0]["evidence"].items() <= new["findings"][0]["evidence"].items()
    for name, table in saved["tables"].items():
        for row, today in zip(table["rows"], new["tables"][name]["rows"], strict=True):
            assert row.keys() <= today.keys(), name


def test_the_released_routes_serve_a_saved_database():
    serve = command("serve", STORED / "routed.sqlite.gz", "--port", 0)
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            shell_url = server.stdout.readline().split()[-1]
            shell = json.load(urlopen(shell_url))
            thread = urlopen(shell_url.replace("shell", f"threads/{FACTS['thread']}")).read()
        finally:
            server.terminate()
    assert FACTS["thread"] in [each["id"] for each in shell["threads"]]
    assert thread == gzip.decompress((STORED / "snapshot.json.gz").read_bytes())


def test_a_saved_diagnosis_is_what_a_new_one_is_compared_with(tmp_path):
    saved = unpacked("diagnosis.json", tmp_path)
    found = diagnose(unpacked("incident.sqlite", tmp_path), since=saved)
    assert (found.growth["change_bytes"], found.tables["growth"].rows) == (0, [])
