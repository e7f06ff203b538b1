import json
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import write_log
from workbench import Paged, Scribe, scratch_pipeline, sweep, thread_snapshot, workload
from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.slimming import slim_payload
from workbench.t3.pipeline.v1.wire import RAW, WIRES
from workbench.t3.workloads.scribe import numbered

THREAD, ROUTE = "thread-1", "/api/orchestration/threads/{threadId}"


def turns(asked_by_a_user):
    scribe = Scribe()
    yield scribe.created()
    for number, is_users in enumerate(asked_by_a_user):
        turn = f"turn-{number:03}"
        if is_users:
            yield from (scribe.prompt(f"ask-{number}"), scribe.turn_requested(f"ask-{number}"))
        yield scribe.session("running", turn)
        yield scribe.delta(f"answer-{number}", "Done.", turn)
        yield scribe.activity("tool.completed", {}, turn_id=turn)
        yield scribe.session("ready")


def pages(db, limit):
    cursor = None
    while True:
        body = thread_snapshot(db, THREAD, RAW, turn_limit=limit, before_cursor=cursor)
        yield body["thread"]
        cursor = body["page"]["beforeCursor"]
        assert body["page"]["hasMore"] == bool(cursor)
        if cursor is None:
            return


def answers(thread):
    return [each["id"] for each in thread["messages"] if each["role"] == "assistant"]


@settings(max_examples=25)
@given(st.lists(st.booleans(), max_size=9), st.integers(1, 4))
def test_pages_hold_every_turn_once(asked, limit):
    with scratch_pipeline(turns(asked)) as stored:
        whole, parts = thread_snapshot(stored.db, THREAD, RAW), list(pages(stored.db, limit))[::-1]
    assert "page" not in whole
    assert [each for part in parts for each in answers(part)] == answers(whole["thread"])
    assert [each for part in parts for each in part["activities"]] == whole["thread"]["activities"]
    for part in parts[1:]:
        assert sum(asked[int(each.split("-")[1])] for each in answers(part)) == limit


def test_turns_that_no_user_began_are_capped():
    with scratch_pipeline(turns([False] * 152)) as stored:
        assert [len(answers(page)) for page in pages(stored.db, 10)] == [150, 2]


def test_the_route_and_the_stream_page_alike():
    with scratch_pipeline(turns([True] * 3)) as stored:
        service = v1_service(Engine(stored))

        def get(**query):
            return service.routes[ROUTE]({"threadId": THREAD, **query})

        first = get(turnLimit="2")
        assert answers(first["thread"]) == ["answer-1", "answer-2"]
        cursor = first["page"]["beforeCursor"]
        assert answers(get(turnLimit="2", beforeCursor=cursor)["thread"]) == ["answer-0"]
        assert get(beforeCursor=cursor) == get()
        for malformed in ("", "x", "é", "W10", "e30", cursor[:-9]):
            assert get(turnLimit="2", beforeCursor=malformed) == first
        for limit in ("0", "-1", "1.5", "ten", ""):
            with pytest.raises(Refusal, match="positive integer"):
                get(turnLimit=limit)
        subscribe = service.methods["orchestration.subscribeThread"]
        assert subscribe({"threadId": THREAD, "turnLimit": 2}).take()[0]["snapshot"] == first


def test_the_command_prints_a_page_and_the_one_before(cli):
    write_log(Path("log.jsonl"), numbered(turns([True] * 3)))
    ask = "snapshot", "log.jsonl", "--thread", THREAD, "--turn-limit", 2
    cursor = json.loads(cli(*ask).out)["page"]["beforeCursor"]
    assert answers(json.loads(cli(*ask, "--before-cursor", cursor).out)["thread"]) == ["answer-0"]


class StoredSlim(Paged):
    name = "stored-slim"

    def attach(self, db):
        db.driver.create_function(
            "slim", 1, lambda text: json.dumps(slim_payload(json.loads(text)))
        )
        db.driver.execute("ALTER TABLE projection_thread_activities ADD slim_json")
        db.driver.execute("UPDATE projection_thread_activities SET slim_json = slim(payload_json)")

    def activities_query(self, where):
        return f"""SELECT activity_id, turn_id, tone, kind, summary, sequence, created_at,
            slim_json AS payload_json FROM projection_thread_activities
            WHERE {where} ORDER BY sequence, created_at, activity_id"""


def test_a_variant_with_its_own_query_reads_less_and_sends_the_same():
    results = sweep("snapshot-size", turns=4, variant=["paged", StoredSlim], generation="v1")
    assert [note.kind for note in results.notes] == ["agreement"]
    paged, stored = (results.value("bytes_read", variant=each) for each in ("paged", "stored-slim"))
    assert 0 < stored < paged / 3


def test_a_variant_that_attaches_never_writes_to_the_source(cli):
    write_log(Path("log.jsonl"), workload("light", threads=1, turns=1).events())
    cli("replay", "log.jsonl", "--into", "state.sqlite")
    before = Path("state.sqlite").read_bytes()
    thread = json.loads(cli("snapshot", "state.sqlite", "--shell").out)["threads"][0]["id"]
    ask = "snapshot", "state.sqlite", "--thread", thread, "--variant"
    assert cli(*ask, f"{__name__}:StoredSlim").out == cli(*ask, "paged").out
    assert Path("state.sqlite").read_bytes() == before


def test_a_generated_thread_of_few_turns_fits_its_first_page():
    with scratch_pipeline(workload("light", threads=1, turns=2).events()) as stored:
        read = partial(thread_snapshot, stored.db, stored.thread_ids()[0])
        assert read(turn_limit=10)["thread"] == read()["thread"]


def test_a_prompt_is_on_the_page_of_its_turn():
    with scratch_pipeline(turns([True] * 3)) as stored:
        found = [[each["id"] for each in page["messages"]] for page in pages(stored.db, 1)]
    assert found == [[f"ask-{n}", f"answer-{n}"] for n in (2, 1, 0)]


def test_at_one_turn_wires_differ_only_in_what_they_trim():
    results = sweep("snapshot-size", turns=1, generation="v1")
    assert {row.variant for row in results.rows} == set(WIRES)
    agreement, *differences = (note.text for note in results.notes)
    assert agreement.startswith("All variants agree on: messages,")
    assert all("in activity bodies and progress rows," in each for each in differences)
    assert (
        len(sweep("snapshot-size", turns=1, variant=["slimmed", "paged"], generation="v1").notes)
        == 1
    )
