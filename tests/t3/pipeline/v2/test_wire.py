import base64
import json
from functools import partial
from threading import Thread

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.base.files import scratch_directory
from workbench.t3.measuring.bench import Bench
from workbench.t3.pipeline.transport.client import RemoteError
from workbench.t3.pipeline.v2.client import Actions, ShellState, ThreadView
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.streams import Enrichment, ShellStreams, ThreadStreams
from workbench.t3.pipeline.v2.stripping import strip_item
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.wire import BOUNDED, WIRES, opening, whole
from workbench.t3.workloads.fixtures_v2 import command_item, finished_turn, fork_of, plain_thread
from workbench.t3.workloads.render_v2 import answer_update, provider_turn, session

ROUTE = "/api/orchestration/threads"


@pytest.mark.parametrize(
    ("output", "kept"),
    [
        ("plain text", None),
        ({"structuredContent": {"taskId": "t", "log": "…"}, "content": "ignored"}, {"taskId": "t"}),
        (
            [{"text": '{"threadId": "a"}'}, {"text": '{"is_error": true}'}],
            {"isError": True, "threadId": "a"},
        ),
        ({"isError": True, "content": "x" * 20_000}, {"isError": True}),
        ({"threadId": "x" * 257, "thread": {"threadId": "a"}}, {"thread": {"threadId": "a"}}),
        (
            {"threadId": "a", "messageId": "m", "threads": [{"threadId": "b"}, {}]},
            {"messageId": "m"},
        ),
        ({"threads": [{"threadId": "b"}] * 101}, None),
    ],
)
def test_a_tools_result_keeps_only_its_failure_and_its_ids(output, kept):
    assert strip_item({"type": "dynamic_tool", "output": output}).get("output") == kept


def test_long_inputs_and_subagent_text_are_cut():
    tool = strip_item({"type": "dynamic_tool", "input": "\n a  b\n" + "c" * 20_000})
    assert tool["input"] == {"summary": "a b", "truncated": True}
    subagent = strip_item({"type": "subagent", "prompt": "€" * 11_000, "result": None})
    assert subagent["prompt"] == "€" * 10_922 + "\n… output truncated for transport"


def test_an_old_plan_ships_only_if_a_row_names_it_and_then_without_its_text(store, author):
    def plan(id, status):
        fields = {"nodeId": "n", "kind": "proposed_plan", "status": status, "markdown": "Text"}
        return author.event("plan.updated", author.owned(id) | fields)

    plans = plan("active", "active"), plan("named", "completed"), plan("other", "completed")
    store.write([*plans, author.item("item", "proposed_plan", planId="named")])
    sent = opening(store.db, "thread")["projection"]["plans"]
    assert [(each["id"], each["markdown"]) for each in sent] == [("active", "Text"), ("named", "")]


def cursor(**changes):
    fields = {"v": 1, "seq": 0, "st": "thread", "si": "item", "p": 0} | changes
    return base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")


def test_a_bad_cursor_is_a_400_and_an_unknown_thread_a_404(bench, store):
    client = bench.link(store).client
    assert client.get(f"{ROUTE}/thread/history", cursor=cursor())["items"] == []
    for bad in (
        "",
        "é",
        "AAAA",
        cursor(v=2),
        cursor(si=""),
        cursor(p=-1),
        cursor(p=0.5),
        cursor(st="x" * 4000),
    ):
        with pytest.raises(RemoteError, match="invalid_history_cursor") as raised:
            client.get(f"{ROUTE}/thread/history", cursor=bad)
        assert raised.value.status == 400
    (view := ThreadView(client, "unknown")).open()
    assert view.is_deleted


def test_progress_is_coalesced_for_50_ms_and_flushed_ahead_of_anything_else(bench, store, author):
    stream = ThreadStreams(store, BOUNDED, bench.clock.timer).subscribe(
        {"threadId": "thread", "afterSequence": 2}
    )

    def progress(*ids):
        store.write([command_item(author, id, 0, "", status="running") for id in ids])

    def taken():
        stream.acknowledge()
        return [item["sequence"] for item in stream.take()]

    progress("a", "b", "a")
    assert taken() == []
    bench.clock.advance(0.05)
    assert taken() == [4, 5]
    progress("a")
    store.write([author.item("text", "assistant_message", "running")])
    assert taken() == [6, 7]


def test_a_subscriber_that_stops_reading_is_cut_off_and_resumes_with_nothing_lost(
    bench, store, author
):
    link, waits = bench.link(store), []
    (view := ThreadView(link.client, "thread", waits.append)).open()
    for batch in range(3):
        flood = [author.item(f"{batch}-{n}", "reasoning") for n in range(400)]
        last = link.server.loop.call(lambda flood=flood: store.write(flood))
    assert store.subscribers == []
    view.follow(last)
    while view.load_earlier():
        pass
    assert waits == [0.25] and len(view.state.rows) == 1200


ACTIONS = st.lists(
    st.sampled_from(["page", "turn", "long turn", "edit", "stream", "roll back", "away", "back"]),
    max_size=12,
)


@pytest.mark.slow
@pytest.mark.parametrize("wire", [name for name in WIRES if name in ("bounded", "lean")])
@settings(max_examples=15)
@given(
    sizes=st.lists(st.sampled_from([10, 70, 160]), min_size=1, max_size=3),
    actions=ACTIONS,
    data=st.data(),
)
def test_after_any_mix_of_pages_events_and_reconnects_the_timeline_is_the_servers(
    wire, sizes, actions, data
):
    names = [*(f"ancestor-{n}" for n in range(len(sizes) - 1)), "thread"]
    sources = [None, *map(fork_of, names, sizes)]
    with scratch_directory() as folder, Bench(folder) as bench:
        line = zip(names, sizes, sources, strict=False)
        store = bench.store(
            *(plain_thread(name, size, forkedFrom=source) for name, size, source in line)
        )
        link, author, online = bench.link(store, wire=WIRES[wire]), bench.author(), True
        (view := ThreadView(link.client, "thread")).open()

        def events_for(action):
            server = thread_projection(store.db, "thread")
            if action == "edit":
                item = data.draw(st.sampled_from(server["turnItems"]))
                return [author.update(item, "turn-item.updated", title="Edited")]
            if action == "roll back":
                undone = server["runs"][-data.draw(st.integers(1, 9)) :]
                return [author.update(run, "run.updated", status="rolled_back") for run in undone]
            ordinal = len(server["runs"]) + 1
            turn = finished_turn(author, ordinal, 140 if action == "long turn" else 3)
            for words in range(1, 4) if action == "stream" else ():
                turn += answer_update(
                    author, f"answer-{ordinal}", "word " * words, streaming=words < 3
                )
            return turn

        for action in [*actions, "back"]:
            if action == "page":
                view.load_earlier()
            elif action in ("away", "back"):
                online = action == "back"
                view.reconnect() if online else link.client.disconnect()
            else:
                last = link.server.loop.call(partial(store.write, events_for(action)))
                view.follow(last if online else 0)
        while view.load_earlier():
            pass
        assert view.state.rows == whole(store.db, "thread")["projection"]["visibleTurnItems"]


def test_the_sidebar_follows_deltas_the_archive_and_late_identities(bench, store, author):
    enrichment, state = Enrichment(bench.clock.timer), ShellState()
    streams = ShellStreams(store, enrichment, bench.clock.timer)
    shell, archive = streams.subscribe({}), streams.subscribe_to_archive({})

    def kinds(stream):
        bench.clock.advance(0.05)
        stream.acknowledge()
        items = stream.take()
        for item in items if stream is shell else ():
            state.apply(item)
        return [item["kind"] for item in items]

    assert kinds(shell) == kinds(archive) == ["snapshot"]
    for _ in range(2):
        enrichment.resolve("/workspace/project", {"remote": "origin"})
    assert kinds(shell) == ["snapshot"] and list(state.threads) == ["thread"]
    for type, in_shell, in_archive in (
        ("archive", "removed", "updated"),
        ("unarchive", "updated", "removed"),
    ):
        Orchestrator(store).dispatch(
            {"type": f"thread.{type}", "commandId": type, "threadId": "thread"}
        )
        assert (kinds(shell), kinds(archive)) == ([f"thread.{in_shell}"], [f"thread.{in_archive}"])
    enrichment.identities.clear()
    state.apply({"kind": "snapshot", "snapshot": streams.snapshot()})
    assert state.projects["project-1"]["repositoryIdentity"] == {"remote": "origin"}


@pytest.mark.parametrize("server_resolves", [True, False])
@pytest.mark.parametrize(
    ("how", "skills", "first_event"),
    [
        ("auto", ["supportsActiveSteering", "supportsQueuedMessages"], "message.updated"),
        ("auto", ["supportsQueuedMessages", "supportsSteeringByInterruptRestart"], "run.created"),
        ("auto", ["supportsSteeringByInterruptRestart"], "run-attempt.updated"),
        ("auto", [], "run.created"),
        ("restart", [], "run-attempt.updated"),
        ("start", [], "run.created"),
    ],
)
def test_a_message_to_a_busy_thread_steers_queues_or_restarts(
    bench, store, author, server_resolves, how, skills, first_event
):
    turn = author.start_turn(1, "first", "Go.")
    able = author.update(session(author), capabilities={"turns": dict.fromkeys(skills, True)})
    store.write([*turn, able, provider_turn(author, turn[2].payload["id"], 1)])
    store.subscribers.append((heard := []).append)
    actions = Actions(bench.link(store).client, "thread", server_resolves)
    assert actions.send("More.", how, commandId="once") == actions.send(
        "More.", how, commandId="once"
    )
    assert heard[0].type == first_event and len({event.command_id for event in heard}) == 1


def test_one_threads_lock_does_not_hold_up_another(bench):
    orchestrator = Orchestrator(bench.store(plain_thread("a", 0), plain_thread("b", 0)))

    def archive(thread_id):
        return orchestrator.dispatch(
            {"type": "thread.archive", "commandId": thread_id, "threadId": thread_id}
        )

    with orchestrator.locks["a"]:
        (waiting := Thread(target=archive, args=["a"])).start()
        assert archive("b") == 4
    waiting.join()
    assert archive("a") == 5


def test_rolling_back_to_a_turn_finds_its_checkpoint(bench):
    store = bench.store(plain_thread("thread", 30))
    Actions(bench.link(store).client, "thread", True).roll_back_to_turn(1)
    assert len(whole(store.db, "thread")["projection"]["visibleTurnItems"]) == 10
