from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.base.files import scratch_directory
from workbench.t3.measuring.scratch import Scratch
from workbench.t3.pipeline.v2.client import ShellState, ThreadView
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.streams import Enrichment, ShellStreams, ThreadStreams
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.wire import BOUNDED, WIRES, whole
from workbench.t3.workloads.fixtures_v2 import command_item, finished_turn, fork_of, plain_thread
from workbench.t3.workloads.render_v2 import answer_update


def load_earlier(view):
    """Fetch and merge one page, if there is one."""
    if cursor := view.state.cursor:
        route = f"/api/orchestration/threads/{view.thread_id}/history"
        view.state.merge(view.client.get(route, cursor=cursor))
    return bool(cursor)


def test_progress_is_coalesced_for_50_ms_and_flushed_ahead_of_anything_else(scratch, store, author):
    stream = ThreadStreams(store, BOUNDED, scratch.clock.timer).subscribe(
        {"threadId": "thread", "afterSequence": 2}
    )

    def progress(*ids):
        store.write([command_item(author, id, 0, "", status="running") for id in ids])

    def taken():
        stream.acknowledge()
        return [item["sequence"] for item in stream.take()]

    progress("a", "b", "a")
    assert taken() == []
    scratch.clock.advance(0.05)
    assert taken() == [4, 5]
    progress("a")
    store.write([author.item("text", "assistant_message", "running")])
    assert taken() == [6, 7]


def test_a_subscriber_that_stops_reading_is_cut_off_and_resumes_with_nothing_lost(
    scratch, store, author
):
    link, waits = scratch.link(store), []
    (view := ThreadView(link.client, "thread", waits.append)).open()
    for batch in range(3):
        flood = [author.item(f"{batch}-{n}", "reasoning") for n in range(400)]
        last = link.server.loop.call(lambda flood=flood: store.write(flood))
    assert store.subscribers == []
    view.follow(last)
    while load_earlier(view):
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
    with scratch_directory() as folder, Scratch(folder) as scratch:
        line = zip(names, sizes, sources, strict=False)
        store = scratch.store(
            *(plain_thread(name, size, forkedFrom=source) for name, size, source in line)
        )
        link, author, online = scratch.link(store, wire=WIRES[wire]), scratch.author(), True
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
                load_earlier(view)
            elif action in ("away", "back"):
                online = action == "back"
                view.reconnect() if online else link.client.disconnect()
            else:
                last = link.server.loop.call(partial(store.write, events_for(action)))
                view.follow(last if online else 0)
        while load_earlier(view):
            pass
        assert view.state.rows == whole(store.db, "thread")["projection"]["visibleTurnItems"]


def test_the_sidebar_follows_deltas_the_archive_and_late_identities(scratch, store, author):
    enrichment, state = Enrichment(scratch.clock.timer), ShellState()
    streams = ShellStreams(store, enrichment, scratch.clock.timer)
    shell, archive = streams.subscribe({}), streams.subscribe_to_archive({})

    def kinds(stream):
        scratch.clock.advance(0.05)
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
