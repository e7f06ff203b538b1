import json
import re
import signal
import subprocess
import time
from dataclasses import replace
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

import pytest

from tests.support import command, read_tables, run_process, write_log
from workbench import Results, open_source, workload
from workbench.experiment.catalog import study_names
from workbench.t3.workloads.scribe import numbered


@pytest.mark.slow
def test_a_report_on_a_source_is_one_file_that_quotes_no_content(small_events, tmp_path):
    newer = workload(threads=1, turns=2, seed=1, activities_per_turn=6, fork_share=1).events("v2")
    oldest = takewhile(lambda event: event.sequence < 100, small_events)
    log = write_log(tmp_path / "log", numbered([*oldest, *newer]))
    assert run_process("report", "--source", log, cwd=tmp_path).returncode == 0
    page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    results = Results.load(tmp_path / "report/results.json")
    assert {"delta-cost", "snapshot-size", "retained-memory"} <= set(results.distinct("study"))
    assert page.count("<svg") >= 4 and page.index("slow or large?</h2>") < page.index("<svg")
    assert not re.search(r"<(script|link|img)\b|url\(http", page)
    for text in (event.payload.get("text", "") for event in small_events):
        assert len(text) < 20 or text[:20] not in page + results.to_json()


@pytest.mark.slow
def test_a_report_replaces_an_earlier_one_and_nothing_else(cli):
    arguments = "report", "snapshot-size", "--variant", "slimmed", "--jobs", 1
    assert cli(*arguments).status == cli(*arguments).status == 0
    Path("report/index.html").write_text("mine")
    assert "not part of an earlier report" in cli(*arguments).refusal()
    assert Path("report/index.html").read_text() == "mine"


def test_list_shows_every_study(cli):
    assert re.findall(r"^(\S+): ", cli("list").out, re.MULTILINE) == list(study_names())


def test_run_prints_only_json_even_if_a_users_variant_prints(cli):
    Path("chatty.py").write_text(
        "from workbench import Routed\nprint('hi')\nclass Mine(Routed):\n    name = 'mine'\n"
    )
    settings = "--set activities=4,8 --set in_turn=false --set message_bytes=9 --jobs 1".split()
    rows = json.loads(
        cli("run", "delta-cost", *settings, "--variant", "chatty:Mine", "--json").out
    )["rows"]
    counted = [row for row in rows if row["metric"] == "statements"]
    assert [(row["variant"], row["params"]["activities"], row["value"]) for row in counted] == [
        ("mine", 4, 7),
        ("mine", 8, 7),
    ]


@pytest.mark.parametrize("options", [(), ("--rebuild",), ("--variant", "rescan")])
def test_replay_keeps_the_sequences_of_a_log_with_gaps(cli, small_events, options):
    events = [replace(each, sequence=each.sequence * 3) for each in small_events[20:]]
    finished = cli(
        "replay", write_log(Path("gaps.jsonl"), events), "--into", "new.sqlite", *options
    )
    assert finished.status == 0 and "hold no event" in finished.err
    with open_source("new.sqlite") as replayed:
        assert list(replayed.events()) == events
    cursors = read_tables("new.sqlite")["projection_state"]
    assert {row["last_applied_sequence"] for row in cursors} == {events[-1].sequence}


def test_a_database_and_its_log_give_the_same_snapshots(cli, small_log):
    cli("replay", small_log, "--into", "new.sqlite")
    thread = json.loads(cli("snapshot", small_log, "--shell").out)["threads"][0]["id"]
    for options in (["--shell"], ["--thread", thread], ["--shell", "--at", 30]):
        assert cli("snapshot", "new.sqlite", *options) == cli("snapshot", small_log, *options)
    assert (
        json.loads(cli("snapshot", "new.sqlite", "--shell", "--at", 30).out)["snapshotSequence"]
        == 30
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report --source missing", "missing: No such file"),
        ("report --source empty", "empty: the file is empty"),
        ("report --source picture", "picture: this is neither"),
        ("report latency", "unknown study 'latency'"),
        ("run delta-cost --set size=1", "unknown delta-cost parameter 'size'"),
        ("run delta-cost --set activities", "--set takes KEY=V1,V2"),
        ("run delta-cost --source events.jsonl --set thread=x", "thread 'x' is unknown"),
        ("replay events.jsonl --into empty", "empty: already exists"),
        ("replay events.jsonl --into new --variant x", "unknown variant 'x'"),
        ("replay cut --into new", "cut: line "),
        ("snapshot events.jsonl", "either --thread ID or --shell"),
        ("snapshot events.jsonl --thread x", "thread 'x' is unknown"),
        ("snapshot events.jsonl --shell --at 99999", "no sequence 99999"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, small_log, line, message):
    Path("empty").touch()
    Path("picture").write_bytes(b"\x89PNG\r\n")
    Path("cut").write_bytes(small_log.read_bytes()[:-40])
    before = set(Path().iterdir())
    assert message in cli(*line.split()).refusal()
    assert set(Path().iterdir()) == before


def test_ctrl_c_leaves_no_partial_database(tmp_path):
    log = write_log(tmp_path / "log", workload("light-streaming", threads=1, turns=30).events())
    arguments = command("replay", log, "--into", tmp_path / "new", "--variant", "rescan")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not list(tmp_path.glob("*/new-wal")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert list(tmp_path.iterdir()) == [log]


def test_lab_copies_the_notebooks_and_keeps_a_users_edits(cli, monkeypatch):
    launched = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launched.extend)
    cli("lab")
    Path("notebooks/00-tour.ipynb").write_text("mine")
    assert cli("lab", "--no-browser").err == ""
    assert Path("notebooks/00-tour.ipynb").read_text() == "mine"
    assert len(list(Path("notebooks").iterdir())) >= 4 and launched[-1] == "--no-browser"


def test_lab_says_when_a_kept_tour_does_not_list_the_notebooks_that_it_adds(cli, monkeypatch):
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", lambda _: None)
    assert "was kept" not in cli("lab").err
    Path("notebooks/program.ipynb").unlink()
    assert "was kept" not in cli("lab").err
    Path("notebooks/program.ipynb").unlink()
    Path("notebooks/00-tour.ipynb").write_text("[15-tuning](15-tuning.ipynb)")
    assert "00-tour.ipynb was kept, and its index lacks these" in cli("lab").err


def test_the_version_is_the_installed_one(cli):
    assert cli("--version").out == f"{version('projection-workbench')}\n"
