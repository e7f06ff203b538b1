"""Files that a release wrote open whole, and today's commands take them."""

import gzip
import json
import shlex
import subprocess
import zlib
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support import command, needs_node
from workbench import Results, check_budgets, compare, diagnose, open_source, record, tune, workload

STORED = Path(__file__).parent / "stored"
RUNS = (STORED / "runs.txt").read_text(encoding="utf-8").splitlines()
FACTS = json.loads((STORED / "facts.json").read_bytes())
DESK = {"python": ["python", "desk.py", "{n}"], "node": ["node", "desk.cjs", "{n}"]}
LOOKUP = "SELECT id, note FROM tickets WHERE agent = ?"
# The release wrongly dated a turn after its prompt. The right time compresses one byte worse here.
A_BYTE_LARGER = {
    ("snapshot-size", "slimmed", "v1", "brotli_bytes"),
    ("snapshot-size", "lean", "v1", "gzip_bytes"),
    ("snapshot-size", "lean", "v1", "brotli_bytes"),
}


def holds(new, old):
    """Whether `new` is `old`, but for keys that were added at any depth."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], each) for key, each in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, each in value.items():
            yield from (f"{path}.{key}", *key_paths(each, f"{path}.{key}"))
    elif isinstance(value, list):
        for each in value:
            yield from key_paths(each, f"{path}[]")


def rows(path):
    """A file's rows as today's reader gives them, by their point and metric."""
    Results.load(path).save(f"{path}.again")
    return {
        json.dumps([row["variant"], row["params"], row["metric"]], sort_keys=True): row
        for row in json.loads(Path(f"{path}.again").read_bytes())["rows"]
    }


def assert_measured_again(saved, new):
    """Each saved row has a new one that means the same, and nothing got dearer."""
    today = rows(new)
    for key, row in rows(saved).items():
        for field in ("study", "unit", "kind", "better"):
            assert today[key].get(field) == row.get(field), (key, field)
    verdict = compare(saved, new)
    assert verdict, verdict


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("results-*")))
def test_saved_results_open_whole(stored, name):
    written = json.loads(stored(name).read_bytes())
    Results.load(name).save("again.json")
    again = json.loads(Path("again.json").read_bytes())
    for key in written.keys() & {"format", "environment", "rows", "answers", "callers"}:
        assert holds(again[key], written[key]), key
    assert len(Results.load(name).to_frame()) == len(written["rows"]) > 0
    assert compare(name, "again.json")


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.split()[0])
def test_saved_results_compare_with_a_new_run(cli, stored, run):
    Path("new.json").write_text(cli("run", *shlex.split(run), "--jobs", 1, "--json").out)
    saved = json.loads(stored(f"results-{run.split()[0]}.json").read_bytes())
    for row in saved["rows"]:
        if (
            row["study"],
            row["variant"],
            row["params"].get("generation"),
            row["metric"],
        ) in A_BYTE_LARGER:
            row["value"] += 1
    Path("saved.json").write_text(json.dumps(saved))
    assert_measured_again("saved.json", "new.json")


@pytest.mark.parametrize("language", DESK)
def test_saved_results_of_a_program_compare_with_a_new_record(stored, language):
    if language == "node":
        needs_node()
    stored(DESK[language][1])
    saved = stored(f"results-record-{language}.json")
    assert Results.load(saved).growth("vm_steps").shape == "linear"
    record(DESK[language], n=[10, 40, 160]).save("new.json")
    assert_measured_again(saved, "new.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "setting"),
    [
        ("server-delta", "activities=4,20,40"),
        ("server-turn", "activities=4"),
        ("server-open", "activities=4"),
    ],
)
def test_saved_results_of_a_server_compare_with_a_new_run(cli, stored, checkout, study, setting):
    run = cli("run", study, "--checkout", checkout("t3"), "--set", setting, "--json")
    Path("new.json").write_text(run.out)
    assert_measured_again(stored(f"results-{study}.json"), "new.json")


@pytest.mark.parametrize(
    ("name", "statements", "rows_read"),
    [("python", 54, 801), ("node", 212, 800), ("server", 22, 12)],
)
def test_a_saved_recording_replays_whole(cli, stored, name, statements, rows_read):
    run = cli("tune", stored(f"{name}-recording"), "--change", "ANALYZE", "--json")
    replayed = json.loads(run.out)["unchanged"]
    assert (replayed["statements"], replayed["rows_read"]) == (statements, rows_read)


@pytest.mark.parametrize("language", DESK)
def test_a_search_of_a_saved_recording_finds_its_index(stored, language):
    found = tune(stored(f"{language}-recording"))
    assert "ON tickets(agent" in found.sql
    assert found.changes[0].after.vm_steps < found.changes[0].before.vm_steps / 3


def test_a_saved_recording_that_was_cut_off_is_refused(cli, stored):
    journal = stored("python-recording") / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:1000])
    assert "journal.jsonl" in cli("tune", journal.parent).refusal()


def test_a_new_tuning_has_all_that_a_saved_one_had(stored):
    saved = json.loads(stored("tuning.json").read_bytes())
    new = json.loads(tune(stored("python-recording")).to_json())
    assert set(key_paths(saved)) - set(key_paths(new)) == set()
    assert new["format"] == 1
    for change in (saved["changes"][0], new["changes"][0]):
        assert change["recommended"] and change["statements"][0]["statement"] == LOOKUP
        assert change["statements"][0]["after"]["rows_read"] == 800


def test_a_published_ceiling_in_a_saved_file_binds_all_but_t3s_own_wires(stored):
    saved = json.loads(stored("results-transfer.json").read_bytes())
    row = next(row for row in saved["rows"] if row.get("ceiling"))
    for variant, passes in (("raw", True), ("mine", False)):
        over = row | {"variant": variant, "value": row["ceiling"] + 1}
        Path("over.json").write_text(json.dumps(saved | {"rows": [over]}))
        assert bool(compare("over.json", "over.json")) == passes


def test_saved_budgets_pass_and_fail_as_they_did(cli, stored):
    results, budgets = stored("results-delta-cost.json"), STORED / "budgets.toml"
    assert not check_budgets(results, budgets)
    run = cli("check", results, "--budgets", budgets)
    assert run.status == 1 and "rescan" in run.out and "routed" not in run.out


def test_a_saved_profile_gives_the_same_workload():
    events = list(workload(STORED / "profile.toml", turns=2).events())
    assert len(events) == FACTS["profile"][0]
    for prompt, request in pairwise(events):
        if request.type == "thread.turn-start-requested":
            # The release wrongly dated a turn after its prompt. Nothing else may differ.
            assert request.payload["createdAt"] == prompt.payload["createdAt"]
            request.payload["createdAt"] = request.occurred_at
    payloads = json.dumps([[each.type, each.aggregate_id, each.payload] for each in events])
    assert zlib.crc32(payloads.encode()) == 917654033


@pytest.mark.parametrize("name", ["routed.sqlite.gz", "lean.sqlite.gz", "scrubbed.jsonl.gz"])
def test_a_saved_log_has_every_event_and_gives_the_same_snapshot(cli, name):
    with open_source(STORED / name) as source:
        assert sum(1 for _ in source.events()) == FACTS["events"]
    snapshot = cli("snapshot", STORED / name, "--thread", FACTS["thread"]).out
    assert snapshot.encode() == gzip.decompress((STORED / "snapshot.json.gz").read_bytes())


def test_a_new_diagnosis_has_all_that_a_saved_one_had(stored):
    saved = json.loads(stored("diagnosis.json").read_bytes())
    new = json.loads(diagnose(stored("incident.sqlite")).to_json())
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


def test_a_saved_diagnosis_is_what_a_new_one_is_compared_with(stored):
    saved = stored("diagnosis.json")
    found = diagnose(stored("incident.sqlite"), since=saved)
    assert json.loads(found.to_json())["growth"]["change_bytes"] == 0
    assert found.tables["growth"].rows == []
