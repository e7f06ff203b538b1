"""Each name that the release's manual or notebooks show, called as they call it."""

import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from matplotlib.figure import Figure

from workbench import (
    Answer,
    Bounded,
    History,
    InputError,
    Metric,
    Ordered,
    Paged,
    Parameter,
    Reading,
    Results,
    Routed,
    Scribe,
    Slim,
    Slimmed,
    Study,
    VerificationFailed,
    check_parity,
    compare,
    diagnose,
    explore,
    json_bytes_by_field,
    load_ipython_extension,
    open_source,
    record,
    record_disk,
    record_memory,
    record_sql,
    scratch_pipeline,
    shrink,
    sweep,
    thread_snapshot,
    try_fix,
    tune,
    workload,
    write_incident,
)
from workbench.bundled import DATA
from workbench.notebook.sentences import (
    Sentences,
    at_largest,
    how_it_grows,
    how_they_compare,
    what_makes_it_up,
    whether_they_agree,
)

NOW = "2026-06-01T00:00:00.000Z"
DELTA = {"activities": 4, "message_bytes": 10, "in_turn": True}


def study_of(measure, *metrics):
    return Study(
        name="mine",
        question="What does it cost?",
        parameters=[Parameter("n", [10, 100, 1000], [10_000])],
        variants=[SimpleNamespace(name="one", factor=1), SimpleNamespace(name="two", factor=2)],
        metrics=metrics,
        measure=measure,
    )


def linear(point):
    cost = point["n"] * point.variant.factor
    yield Reading("cost", cost + 1, causes={"the loop": cost, "the start": 1})
    yield Answer.of("the size", [point["n"]])


def test_results_are_filtered_explained_and_drawn():
    results = sweep(study_of(linear))
    assert results.distinct("n") == [10, 100, 1000]
    assert results.value("cost", variant="two", n=10) == 21
    row = results.row("cost", variant="two", n=10)
    assert (row.value, row.ceiling) == (21, None)
    assert results.causes("cost", variant="two", n=10)["cost"].to_dict() == {
        "the loop": 20,
        "the start": 1,
    }
    assert list(results.where(variant=["one"], metric="cost").to_frame()["value"]) == [
        11,
        101,
        1001,
    ]
    assert results.growth("cost", variant="one").shape == "linear"
    ax = Figure().subplots()
    assert results.plot("cost", along="n", ax=ax) is ax and ax.lines
    with pytest.raises(InputError, match="absent"):
        sweep("absent")


def test_a_sweep_takes_its_full_sizes_and_an_executor():
    with ThreadPoolExecutor(1) as executor:
        results = sweep(study_of(linear), full=True, executor=executor)
    assert results.value("cost", variant="one") == 10_001
    assert sweep(study_of(linear), n=1, jobs=1).value("cost", variant="one") == 2


def test_points_share_a_fixture_and_have_a_folder_each():
    built = []

    def build(path):
        built.append(path.write_text("abc"))

    def measure(point):
        assert list(point.scratch.iterdir()) == []
        (point.scratch / "mine").touch()
        yield Reading("cost", len(point.fixture("key", build).read_text()))

    assert list(sweep(study_of(measure)).to_frame()["value"]) == [3] * 6
    assert len(built) == 1


@pytest.mark.parametrize(
    ("metric", "before", "after", "passes"),
    [
        (Metric("cost"), 1000, 1100, False),
        (Metric("cost", "hits", "exact", "higher"), 1000, 1100, True),
        (Metric("cost", better="higher"), 1100, 1000, False),
        (Metric("cost", tolerance=0.2), 1000, 1100, True),
        (Metric("cost", unit="bytes", kind="heap"), 1_000_000, 1_050_000, True),
        (Metric("cost", unit="bytes", kind="heap"), 1_000_000, 2_000_000, False),
        (Metric("cost", unit="ns", kind="time"), 1000, 9000, True),
    ],
)
def test_a_metric_decides_what_a_regression_is(metric, before, after, passes):
    def run(value):
        return sweep(study_of(lambda point: [Reading("cost", value)], metric), n=1)

    assert bool(compare(run(before), run(after))) == passes


def test_a_timing_keeps_its_samples():
    timing = Reading("took_ns", 2, samples=[1, 2, 3])
    sweep(study_of(lambda point: [timing]), n=1).save("timed.json")
    row = json.loads(Path("timed.json").read_bytes())["rows"][0]
    assert (row["samples"], row["kind"], row["unit"]) == ([1, 2, 3], "time", "ns")


def test_variants_and_a_series_of_runs_are_compared():
    results = sweep(study_of(linear))
    assert compare(results, variants=("two", "one"), accept=["all"])
    assert "the loop" in repr(compare(results, variants=("one", "two")))
    Path("runs").mkdir()
    for name in ("first", "second"):
        results.save(f"runs/{name}.json")
    assert "2 runs, 0 steps" in repr(History.load("runs"))


def test_the_notebooks_sentences():
    results = sweep(study_of(linear))
    largest = at_largest(results, "n")
    assert largest.distinct("n") == [1000]
    assert "one: grows linearly" in repr(how_it_grows(results, "cost", "n", variant=["one"]))
    assert "2 times as much for two" in repr(how_they_compare(largest, "cost", "one", "two"))
    assert "the loop" in repr(what_makes_it_up(results, "cost"))
    assert "agree on: the size" in repr(Sentences(whether_they_agree(results), "That is all."))


def test_the_bundled_results_of_a_real_server():
    turns = Results.load(DATA / "streaming-fix.json").where(study="server-turn")
    causes = at_largest(turns, "activities").causes("rows_read", variant="after")
    assert turns.callers.get("server-turn after", {})[causes.index[0]]


def test_the_explorer_shows_a_sweep():
    explorer = explore(study_of(linear))
    assert explorer.results.value(explorer.metric.value, variant="one", n=10) == 11


def test_the_cell_magic_keeps_its_trace():
    shell = InteractiveShell.instance()
    try:
        load_ipython_extension(shell)
        shell.run_cell("import sqlite3; db = sqlite3.connect('')")
        shell.run_cell("%%sql_cost kept\ndb.execute('SELECT 1').fetchall()").raise_error()
        assert shell.user_ns["kept"].statements == 1
    finally:
        InteractiveShell.clear_instance()


def test_the_probes_watch_a_pipeline():
    scribe = Scribe("mine")
    with scratch_pipeline([scribe.created()], "routed") as pipeline:
        connection = pipeline.db.connection
        with record_sql(pipeline.engine) as trace, record_disk(connection, causes=True) as disk:
            pipeline.apply(scribe.delta("answer", "Hello"))
        assert connection.exec_driver_sql("SELECT count(*) FROM orchestration_events").scalar() == 2
    assert (trace.statements, trace.rows_read, trace.bytes_read, disk.commits) == (7, 10, 443, 1)
    assert trace.vm_steps == trace.by_statement()["vm_steps"].sum() > 0
    assert trace.pages_touched == sum(trace.causes("pages_touched").values()) > 0
    assert not trace.unseen and json.loads(trace.chrome_trace())["traceEvents"]
    assert disk.wal_bytes >= disk.wal_bytes_by_owner["orchestration_events"] > 0


@pytest.mark.skipif(sys.platform == "win32", reason="memray does not run on Windows")
def test_the_memory_probe_names_lines():
    with record_memory() as heap:
        kept = bytearray(1_000_000)
        bytearray(2_000_000)
    assert len(kept) <= heap.retained_bytes < 2_000_000 and heap.peak_bytes >= 3_000_000
    assert max(heap.retained_by_site.values()) >= len(kept)
    assert max(heap.peak_by_site.values()) >= 2_000_000
    assert "<html" in heap.flame_graph()
    with record_memory(sites=False) as totals:
        kept = bytearray(500_000)
    assert totals.retained_bytes >= len(kept)


def test_json_is_weighed_by_the_fields_that_t3_defines():
    weights = json_bytes_by_field({"thread": {"title": "a" * 100, "my secret": 1}})
    assert weights["thread.title"] > 100 and "secret" not in str(weights)


def conversation():
    scribe = Scribe("mine")
    return scribe, [
        scribe.project(),
        scribe.created("Title"),
        scribe.prompt("question", "Why?"),
        scribe.turn_requested("question"),
        scribe.session("running", "turn"),
        scribe.delta("answer", "Because", "turn"),
        scribe.message("answer", "", "turn"),
        scribe.activity("tool.completed", {"output": "ok"}, "turn", id="step", summary="Ran"),
        scribe.plan("plan", "# Plan", "turn"),
        scribe.checkpoint("turn", 1, ["a.py"]),
        scribe.session("ready", None),
    ]


def test_a_scribe_writes_a_conversation():
    scribe, events = conversation()
    with scratch_pipeline(events[:2], "rescan") as pipeline:
        pipeline.load(events[2:])
        assert pipeline.thread_ids() == ["mine"]
        thread = thread_snapshot(pipeline.db, "mine")["thread"]
        pipeline.apply(scribe.reverted(0))
        assert thread_snapshot(pipeline.db, "mine")["thread"]["checkpoints"] == []
        pipeline.apply(scribe.event("thread.archived", archivedAt=NOW, updatedAt=NOW))
        ask = "SELECT archived_at FROM projection_threads WHERE thread_id = ?"
        assert pipeline.db.driver.execute(ask, ["mine"]).fetchone() == (NOW,)
    assert [thread["title"], *(each["text"] for each in thread["messages"])] == [
        "Title",
        "Why?",
        "Because",
    ]
    assert [(each["id"], each["summary"]) for each in thread["activities"]] == [("step", "Ran")]
    assert thread["proposedPlans"][0]["planMarkdown"] == "# Plan"
    assert thread["checkpoints"][0]["files"][0]["path"] == "a.py"


def test_the_sample_log_holds_its_workload():
    made = list(workload("light", threads=3, turns=2, activity_payload_bytes=800).events())
    with open_source(DATA / "sample.jsonl.gz") as source:
        read = list(source.events())
    assert [(each.type, each.aggregate_id, each.payload) for each in read] == [
        (each.type, each.aggregate_id, each.payload) for each in made
    ]
    assert [each.sequence for each in read] == list(range(1, len(made) + 1))
    assert "turn-item.updated" in {each.type for each in workload(threads=1, turns=1).events("v2")}


def test_a_projection_of_ones_own():
    class Counting(Routed):
        name = "counting"

        def attach(self, db):
            db.driver.executescript("CREATE TABLE IF NOT EXISTS seen (type)")

        def project(self, db, event):
            super().project(db, event)
            db.driver.execute("INSERT INTO seen VALUES (?)", [event.type])

    class Careless(Routed):
        name = "careless"
        projectors = Routed.projectors | {"threads": {}}

    results = sweep("delta-cost", variant=["routed", Counting, Careless], **DELTA)
    routed, counting = (results.value("statements", variant=v) for v in ("routed", "counting"))
    assert counting == routed + 1
    assert "differs from routed in threads" in repr(whether_they_agree(results))


@pytest.mark.parametrize(
    "hook", ["fold", "on_message", "on_activity", "on_plan", "on_checkpoint", "recall"]
)
def test_a_command_model_of_ones_own(hook):
    calls = []

    def note(self, *arguments):
        calls.append(arguments)
        return getattr(Slim, hook)(self, *arguments)

    mine = type("Mine", (Slim,), {"name": "mine", hook: note})
    assert check_parity("full", mine, conversation()[1])
    assert {len(each) for each in calls} == {2}


def test_parity_takes_commands_and_a_clock():
    scribe = Scribe("t")
    events = [scribe.created(), scribe.prompt("question"), scribe.message("answer", "Done.")]
    message = {"messageId": "answer", "text": "Again?"}
    reuse = {"type": "thread.message.user.append", "threadId": "t", "message": message}
    assert check_parity("slim", Ordered, events, now=NOW)
    assert not check_parity("full", "slim", [*events, reuse])


def test_wires_of_ones_own():
    class OneTurn(Paged):
        name = "one-turn"
        turn_limit = 1

    class NoActivities(Slimmed):
        name = "no-activities"

        def snapshot_activities(self, activities):
            return []

    class NoText(Bounded):
        name = "no-text"

        def item(self, item):
            return super().item(item) | ({"text": ""} if "text" in item else {})

    for generation, t3, mine in (
        ("v1", "paged", OneTurn),
        ("v1", "slimmed", NoActivities),
        ("v2", "bounded", NoText),
    ):
        sizes = sweep("snapshot-size", turns=3, generation=generation, variant=[t3, mine])
        assert sizes.value("json_bytes", variant=mine.name) < sizes.value("json_bytes", variant=t3)


def test_a_program_is_recorded_and_tuned(stored):
    results = record([sys.executable, stored("desk.py"), "{n}"], n=[10, 160], keep="kept")
    assert results.value("rows_read", n=160) == 801
    assert "SCAN tickets" in results.by_statement().to_csv()

    index = "CREATE INDEX by_agent ON tickets (agent)"
    found = tune("kept", [index, "PRAGMA cache_size = 100"])
    assert [each.recommended for each in found.changes] == [True, False]
    proof = found.together or found.changes[0]
    assert proof.after.vm_steps < proof.before.vm_steps
    assert index in found.sql and "by_agent" in found.to_markdown()
    assert len(found.to_frame()) > 0 and found.plot() is not None
    assert json.loads(found.to_json())["format"] == 1
    assert not tune("kept", rewrites={"agent = :agent": "id = :agent"}).changes[0].recommended


def test_a_file_is_diagnosed():
    path = write_incident("cumulative-tool-output", "state.sqlite")
    found = diagnose(path, anonymous=False, since=None)
    finding = found.findings[0]
    assert (finding.cause, finding.severity) == ("cumulative-tool-output", "high")
    assert finding.weight >= 0.4 and "150 updates" in finding.summary and finding.advice
    assert finding.evidence["path"] == "activity.payload.data.rawOutput.content" and finding.saving
    for name in ("storage", "kinds", "paths", "threads"):
        assert found.tables[name].title and len(found.to_frame(name)) == len(
            found.tables[name].rows
        )
    assert found.to_frame()["bytes"].sum() > 2_000_000
    assert "state.sqlite" not in diagnose(path, anonymous=True).to_json()
    count = "SELECT count(*) FROM projection_thread_activities WHERE kind = :kind"
    index = "CREATE INDEX by_kind ON projection_thread_activities (kind)"
    assert try_fix(path, count, index=index, params={"kind": "tool.updated"}).identical


def test_a_file_is_shrunk():
    scribe, events = conversation()
    with scratch_pipeline(events) as pipeline:
        for _ in range(20):
            pipeline.apply(scribe.activity("tool.completed", {"output": "ok " * 5000}))
        pipeline.apply(scribe.event("thread.deleted", deletedAt=NOW))
        with closing(sqlite3.connect("state.sqlite")) as copy:
            pipeline.db.driver.backup(copy)
    source = Path("state.sqlite").read_bytes()

    assert json.loads(shrink("state.sqlite", dry_run=True).to_json())["dry_run"]
    result = shrink("state.sqlite", "smaller.sqlite", drop=["deleted"])
    told = json.loads(result.to_json())
    assert told["after_bytes"] == result.after_bytes == Path("smaller.sqlite").stat().st_size
    assert told["before_bytes"] == result.before_bytes > 2 * result.after_bytes
    assert Path("state.sqlite").read_bytes() == source
    with closing(sqlite3.connect("smaller.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM projection_thread_activities").fetchone() == (0,)
    with pytest.raises(InputError, match=r"smaller\.sqlite"):
        shrink("state.sqlite", "smaller.sqlite")
    assert issubclass(VerificationFailed, Exception)
