"""Logs that were pruned, schemas that are newer than ours, and tables that lag."""

from dataclasses import replace

import pytest

from tests.support import write_log
from workbench import InputError, Scribe, open_source, record_sql, sweep
from workbench.t3.files.projected import projected
from workbench.t3.files.replay import private_copy, replay
from workbench.t3.files.scrub import scrub
from workbench.t3.measuring.readings import body_for_a_client, wires_named
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v2.upkeep import compact
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import author_of
from workbench.t3.workloads.scribe import numbered

BOTH = pytest.mark.parametrize("generation", ["v1", "v2"])
PRUNE = "DELETE FROM orchestration_events WHERE "
MIDDLES = f"""{PRUNE} event_type IN ('thread.activity-appended', 'turn-item.updated')
    AND sequence NOT IN (SELECT max(sequence) FROM orchestration_events GROUP BY stream_id);"""
UNLOADABLE = """PRAGMA writable_schema = ON; INSERT INTO sqlite_master VALUES
    ('table', 'orchestration_search', 'orchestration_search', 0,
        'CREATE VIRTUAL TABLE orchestration_search USING module_of_tomorrow(text)'),
    ('trigger', 'feed', 'orchestration_events', 0, 'CREATE TRIGGER feed AFTER INSERT
        ON orchestration_events BEGIN INSERT INTO orchestration_search VALUES (1); END'),
    ('view', 'later', 'later', 0, 'CREATE VIEW later AS SELECT SYNTAX OF TOMORROW');"""
NO_V1_TABLES = "DROP TABLE projection_state; DROP TABLE projection_thread_activities;"


def threads_in(events):
    return [event.aggregate_id for event in events if event.type == "thread.created"]


def body(path, thread, at=None):
    with open_source(path) as source, projected(source, at, thread) as db:
        return body_for_a_client(db, thread, wires_named("raw"))


@BOTH
def test_a_newer_schema_is_read_as_the_old_one(healthy, altered, generation):
    (original, events), path = healthy[generation], altered(generation, UNLOADABLE)
    with open_source(path) as source, private_copy(source) as copy:
        assert len(list(source.events())) == len(events) and not source.gaps
        getattr(copy, "v1", copy).append([Scribe("new").created()])
    thread = threads_in(events)[0]
    assert body(path, thread) == body(original, thread)


@BOTH
def test_v1s_tables_may_be_gone(healthy, altered, generation):
    (original, events), path = healthy[generation], altered(generation, NO_V1_TABLES)
    for thread in (threads_in(events)[0], None):
        assert body(path, thread) == body(original, thread)


@BOTH
@pytest.mark.parametrize(
    "pruning",
    [
        f"{PRUNE} sequence < 12",
        f"{PRUNE} sequence > (SELECT max(sequence) - 12 FROM orchestration_events)",
        f"{PRUNE} stream_id = (SELECT stream_id FROM orchestration_events WHERE sequence = 5)",
        MIDDLES,
    ],
    ids=["oldest", "newest", "one thread", "one type"],
)
def test_replay_takes_from_the_tables_what_the_log_lost(altered, tmp_path, generation, pruning):
    with open_source(path := altered(generation, pruning)) as source:
        replay(source, copy := tmp_path / "copy.sqlite")
    assert "The log is incomplete" in source.remarks()[-1]
    for thread in source.gaps.threads:
        mine, theirs = (body(each, thread) | {"snapshotSequence": 0} for each in (copy, path))
        assert mine == theirs


def test_lost_deltas_are_noticed_though_their_message_remains(altered):
    with open_source(altered("v1", f"{PRUNE} payload_json ->> 'streaming'")) as source:
        assert len(source.gaps.threads) == 2


def test_a_compacted_log_is_complete(altered):
    with Store(path := altered("v2", "")) as store:
        assert compact(store.db)
    with open_source(path) as source:
        assert not source.gaps


@BOTH
def test_a_pruned_thread_is_measured_from_its_tables(healthy, altered, generation):
    def sent(path):
        found = sweep("snapshot-size", source=path, variant="raw", thread=thread)
        return found.where(metric="json_bytes").rows[0].value, found

    (original, events), path = healthy[generation], altered(generation, MIDDLES)
    thread = threads_in(events)[-1]
    size, results = sent(path)
    assert size == sent(original)[0]
    assert "The log is incomplete" in repr(results)
    with pytest.raises(InputError, match="transfer replays a thread's events"):
        sweep("transfer", source=path, thread=thread)


@BOTH
@pytest.mark.parametrize("whole", [False, True])
def test_a_pruned_log_has_no_past(healthy, altered, generation, whole):
    events = healthy[generation][1]
    with pytest.raises(InputError, match=r"incomplete.*leave out --at"):
        body(altered(generation, MIDDLES), None if whole else threads_in(events)[0], at=20)


def test_a_thread_with_neither_log_nor_tables_is_refused(healthy, altered):
    with pytest.raises(InputError, match=r"incomplete.*tables are missing too"):
        body(altered("v1", MIDDLES + NO_V1_TABLES), threads_in(healthy["v1"][1])[0])


def test_scrub_says_what_is_missing(altered, tmp_path):
    with open_source(altered("v2", MIDDLES)) as source:
        scrub(source, tmp_path / "scrubbed.jsonl")
    assert "that history is missing" in source.remarks()[-1]


def test_replay_says_that_t3_cannot_use_its_output(cli, small_log):
    done = cli("replay", small_log, "--into", "new.sqlite")
    assert "not a database for T3" in done.out and "workbench shrink" in done.out


@BOTH
@pytest.mark.parametrize("pruning", ["", f"{PRUNE} sequence BETWEEN 4 AND 9"])
def test_tables_that_lag_are_caught_up(healthy, tmp_path, generation, pruning):
    original, events = healthy[generation]
    with (Store if generation == "v2" else Pipeline)(path := tmp_path / "lags.sqlite") as writer:
        writer.load(events[:25])
        getattr(writer, "v1", writer).append(events[25:])
        writer.db.driver.execute(pruning)
    for thread in threads_in(events):
        assert body(path, thread) == body(original, thread)


@pytest.mark.parametrize("lagging", ["mine", "other-0"])
def test_a_snapshot_costs_the_same_beside_more_threads(tmp_path, lagging):
    costs = []
    for others in (1, 1, 30):  # the first warms caches
        scribes = {name: Scribe(name) for name in ("mine", *(f"other-{n}" for n in range(others)))}
        with Pipeline(path := tmp_path / f"{len(costs)}.sqlite") as pipeline:
            for name, scribe in scribes.items():
                pipeline.load([scribe.created(), *(scribe.delta(name, "ab") for _ in range(5))])
            pipeline.append([scribes[lagging].delta(lagging, "late")])
        with record_sql() as trace:
            text = body(path, "mine")["thread"]["messages"][0]["text"]
        assert text == "ab" * 5 + ("late" if lagging == "mine" else "")
        costs.append((trace.statements, trace.rows_read, trace.vm_steps))
    assert costs[2] == pytest.approx(costs[1], rel=0.02)


@pytest.mark.parametrize("as_log", [False, True])
def test_an_id_that_another_thread_took_stays_taken(tmp_path, as_log):
    first, mine = Scribe("first"), Scribe("mine")
    events = [first.created(), mine.created(), first.delta("m", "a"), mine.delta("m", "b")]
    with Pipeline(path := tmp_path / "t3.sqlite") as pipeline:
        pipeline.load(events[:3])
        pipeline.append(events[3:])
    source = write_log(tmp_path / "log", numbered(events)) if as_log else path
    assert body(source, "mine")["thread"]["messages"] == []


@pytest.mark.parametrize("rebuild", [False, True])
def test_later_event_types_change_their_records(tmp_path, rebuild):
    author, link = author_of("thread"), {"host": "h", "repository": "a/b", "number": 1}
    created, run = author.thread(), author.run(1, "running")
    cancelled = {"runId": run.payload["id"], "restartCancelledBackgroundWork": [{"id": "x"}]}
    later = [
        replace(created, event_id=f"later-{number}", type=type, payload=payload)
        for number, (type, payload) in enumerate(
            [
                ("thread.guest-share-updated", created.payload | {"guestShare": {}}),
                ("thread.tags-updated", created.payload | {"tags": ["a"], "pullRequests": [link]}),
                ("thread.pull-request-link-updated", link | {"repository": "A/B", "url": "new"}),
                ("run.background-work-cancelled", cancelled),
                ("thread.tags-updated", {"tags": "in another shape"}),
            ]
        )
    ]
    with open_source(write_log(tmp_path / "log", numbered([created, run, *later]))) as source:
        replay(source, path := tmp_path / "t3.sqlite", rebuild=rebuild)
    assert source.tally.unknown_types == {"thread.tags-updated": 1}
    found = body(path, "thread")["projection"]
    assert (found["thread"]["tags"], found["thread"]["pullRequests"][0]["url"]) == (["a"], "new")
    assert found["runs"][0]["restartCancelledBackgroundWork"] == [{"id": "x"}]
