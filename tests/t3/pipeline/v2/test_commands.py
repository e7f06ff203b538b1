from threading import Thread

import pytest

from workbench.t3.pipeline.v2.client import Actions
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.wire import whole
from workbench.t3.workloads.fixtures_v2 import plain_thread
from workbench.t3.workloads.render_v2 import provider_turn, session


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
    scratch, store, author, server_resolves, how, skills, first_event
):
    turn = author.start_turn(1, "first", "Go.")
    able = author.update(session(author), capabilities={"turns": dict.fromkeys(skills, True)})
    store.write([*turn, able, provider_turn(author, turn[2].payload["id"], 1)])
    store.subscribers.append((heard := []).append)
    actions = Actions(scratch.link(store).client, "thread", server_resolves)
    assert actions.send("More.", how, commandId="once") == actions.send(
        "More.", how, commandId="once"
    )
    assert heard[0].type == first_event and len({event.command_id for event in heard}) == 1


def test_one_threads_lock_does_not_hold_up_another(scratch):
    orchestrator = Orchestrator(scratch.store(plain_thread("a", 0), plain_thread("b", 0)))

    def archive(thread_id):
        return orchestrator.dispatch(
            {"type": "thread.archive", "commandId": thread_id, "threadId": thread_id}
        )

    with orchestrator.locks["a"]:
        (waiting := Thread(target=archive, args=["a"])).start()
        assert archive("b") == 4
    waiting.join()
    assert archive("a") == 5


def test_rolling_back_hides_the_turns_after_the_checkpoint(scratch):
    store = scratch.store(plain_thread("thread", 30))
    first = whole(store.db, "thread")["projection"]["checkpoints"][0]
    Actions(scratch.link(store).client, "thread", True).roll_back(first["id"], first["scopeId"])
    assert len(whole(store.db, "thread")["projection"]["visibleTurnItems"]) == 10
