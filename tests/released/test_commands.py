"""Each command and option that the release's manual names."""

import csv
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"
LOG = STORED / "scrubbed.jsonl.gz"
THREAD = json.loads((STORED / "facts.json").read_bytes())["thread"]
SWEEP = "--jobs --scheduler --fresh --checkout --node --heap-causes"
OPTIONS = {
    "report": f"--source --out --full --anonymous {SWEEP}",
    "run": f"--set --variant --source --json --full --keep --profiles --causes {SWEEP}",
    "check": f"--budgets --study {SWEEP}",
    "record": "--set --keep --json",
    "tune": "--change --query --rewrite --json --markdown",
    "diagnose": "--anonymous --json --tables --full --since",
    "shrink": "--into --drop --dry-run --json",
    "try-fix": "--query --index --rewrite --set --json",
    "scrub": "--into --thread",
    "compare": "--variants --accept --format --tolerance --fail-on-timings --base-revision",
    "history": "--into",
    "export": "--format",
    "replay": "--into --variant --rebuild",
    "snapshot": "--thread --shell --variant --at --turn-limit --before-cursor",
    "serve": "--port",
    "list": "--help",
    "lab": "--help",
}


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_has_its_options(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    listed = re.findall(r"--[a-z-]+", cli(command, "--help").out)
    assert set(OPTIONS[command].split()) - set(listed) == set()


def test_version(cli):
    assert re.search(r"\d+\.\d+\.\d+", cli("--version").out)


def test_every_study_has_its_variants_and_parameters(cli):
    def names(listing):
        for block in listing.strip().split("\n\n"):
            study = block.partition(":")[0]
            lists = re.findall(r"^  (variants|with --source): (.*)", block, re.MULTILINE)
            yield from ((study, what, each) for what, names in lists for each in names.split(", "))
            yield from ((study, "parameter", each) for each in re.findall(r"\n  (\w+)=", block))

    released = set(names((STORED / "list.txt").read_text(encoding="utf-8")))
    assert len(released) > 80 and released <= set(names(cli("list").out))


def test_record_exits_by_what_became_of_the_program(cli):
    query = "import sqlite3; sqlite3.connect('').execute('SELECT 1').fetchall()"
    assert cli("record", "--", "python", "-c", "pass").status == 2
    for name, program, status in (("good", query, 0), ("bad", f"{query}; 1 / 0", 1)):
        run = cli("record", "--json", "--", "python", "-c", program)
        row = next(row for row in json.loads(run.out)["rows"] if row["metric"] == "statements")
        assert (row["study"], row["variant"], row["value"]) == ("record", "default", 1)
        assert run.status == status
        Path(name).write_text(run.out)
        assert cli("compare", "good", name).status == status


def test_tune_judges_a_rewrite_by_its_answers(cli, stored):
    recording = stored("python-recording")
    for new, identical in (("+agent = :agent", True), ("agent < :agent", False)):
        run = cli("tune", recording, "--query", "agent = :agent", "--rewrite", new, "--json")
        assert (run.status, json.loads(run.out)["changes"][0]["identical"]) == (0, identical)


def test_try_fix_exits_by_whether_the_rows_are_the_same(cli, stored):
    query = [stored("routed.sqlite"), "--query", "SELECT :n + 1 AS n", "--set", "n=1"]
    assert cli("try-fix", *query, "--rewrite", "SELECT 1 + :n AS n").status == 0
    assert cli("try-fix", *query, "--rewrite", "SELECT :n AS n").status == 1


@pytest.fixture
def dearer(stored):
    """Saved results, and the same with 5% more VM steps."""
    base = stored("results-record-python.json")
    results = json.loads(base.read_bytes())
    for row in results["rows"]:
        if row["metric"] == "vm_steps":
            row["value"] += (added := row["value"] // 20)
            row["causes"][next(iter(row["causes"]))] += added
    Path("dearer.json").write_text(json.dumps(results), encoding="utf-16")
    return base, "dearer.json"


def test_compare_fails_on_a_rise_beyond_its_tolerance(cli, dearer):
    run = cli("compare", *dearer, "--format", "markdown")
    assert run.status == 1 and run.out.startswith("<!-- workbench-comparison -->")
    assert "FROM tickets" in run.out
    assert cli("compare", *dearer, "--tolerance", 6).status == 0


def test_compare_without_a_baseline(cli, dearer):
    assert "absent.json" in cli("compare", "absent.json", dearer[0]).refusal()
    run = cli("compare", "absent.json", dearer[0], "--base-revision", "abc1234")
    assert run.status == 1 and "Not checked" in run.out


def test_compare_takes_two_variants_of_one_file(cli, stored):
    run = cli("compare", stored("results-delta-cost.json"), "--variants", "routed,rescan")
    assert run.status == 1 and "projection_thread_activities" in run.out


def test_a_changed_answer_fails_until_it_is_accepted(cli, stored):
    base = stored("results-server-delta.json")
    Path("new.json").write_text(base.read_text().replace("d6f773189ed84629", "0" * 16))
    assert cli("compare", base, "new.json").status == 1
    assert cli("compare", base, "new.json", "--accept", "all").status == 0


def test_history_charts_a_folder(cli, dearer):
    Path("runs").mkdir()
    for number, path in enumerate(dearer):
        Path(path).rename(f"runs/{number}.json")
    assert cli("history", "runs", "--into", "history.html").status == 0
    assert "<svg" in Path("history.html").read_text(encoding="utf-8")


def test_export_gives_every_row_in_each_format(cli, stored):
    path = stored("results-record-python.json")
    values = sorted(row["value"] for row in json.loads(path.read_bytes())["rows"])
    table, bencher, action = (
        cli("export", path, "--format", each).out for each in ("csv", "bencher", "github-action")
    )
    assert sorted(float(row["value"]) for row in csv.DictReader(table.splitlines())) == values
    assert sorted(each["value"] for each in json.loads(action)) == values
    measures = [each for point in json.loads(bencher).values() for each in point.values()]
    assert sorted(each["value"] for each in measures) == values


def test_run_keeps_profiles_and_names_causes(cli):
    point = ["--set", "activities=40", "--set", "message_bytes=10", "--set", "in_turn=true"]
    run = cli("run", "delta-cost", *point, "--variant", "rescan", "--causes", "--profiles", "p")
    assert "FROM projection_thread_activities" in run.out
    assert json.loads(next(Path("p").rglob("*.json")).read_bytes())["traceEvents"]


def test_report_writes_a_page_and_results_that_check_takes(cli):
    assert cli("report", "v2-wire", "--out", "out", "--jobs", 1, "--fresh").status == 0
    assert "<html" in Path("out/index.html").read_text(encoding="utf-8")
    metric = json.loads(Path("out/results.json").read_bytes())["rows"][0]["metric"]
    for limit, status in (("floor", 0), ("ceiling", 1)):
        budget = f'format = 1\n[[budget]]\nstudy = "v2-wire"\nmetric = "{metric}"\n{limit} = 1'
        Path("budget.toml").write_text(budget)
        run = cli("check", "out/results.json", "--budgets", "budget.toml", "--study", "v2-wire")
        assert run.status == status, run


def test_one_scrubbed_thread_replays(cli):
    assert cli("scrub", LOG, "--thread", THREAD, "--into", "one.jsonl.gz").status == 0
    run = cli("replay", "one.jsonl.gz", "--into", "one.sqlite", "--variant", "rescan", "--rebuild")
    assert run.status == 0
    with closing(sqlite3.connect("one.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM projection_threads").fetchone() == (1,)
    assert "one.sqlite" in cli("replay", LOG, "--into", "one.sqlite").refusal()


def test_snapshot_pages_back(cli):
    ask = ["snapshot", LOG, "--thread", THREAD, "--variant", "slimmed", "--turn-limit", 1]
    last = json.loads(cli(*ask).out)
    first = json.loads(cli(*ask, "--before-cursor", last["page"]["beforeCursor"]).out)
    assert last["page"]["hasMore"]
    assert first["thread"]["messages"][0]["createdAt"] < last["thread"]["messages"][0]["createdAt"]


def test_diagnose_finds_t3s_live_database(cli, stored, monkeypatch):
    Path("userdata").mkdir()
    stored("incident.sqlite").rename("userdata/statev2.sqlite")
    monkeypatch.setenv("T3CODE_HOME", str(Path.cwd()))
    found = json.loads(cli("diagnose", "--full", "--json").out)
    saved = json.loads(stored("diagnosis.json").read_bytes())
    assert found["findings"][0]["cause"] == saved["findings"][0]["cause"]
    assert {"source", "written_at", "totals", "tables", "growth", "unexamined"} <= found.keys()
