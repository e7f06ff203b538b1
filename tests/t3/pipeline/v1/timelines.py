"""Hypothesis timelines: one thread's events in any order, sensible or not."""

from hypothesis import strategies as st

from workbench import Scribe
from workbench.t3.pipeline.v1.requests import APPROVAL, QUESTION

turns = st.sampled_from(["turn-1", "turn-2", "turn-3"])
any_turn = st.none() | turns
requests = st.sampled_from(["1", "2"])
statuses = st.sampled_from(["starting", "running", "running", "ready", "error", "stopped"])


def _request_activity(kind):
    def details(request, stale):
        detail = kind.stale_markers[0].upper() if stale else "timed out"
        return {"requestId": f"{kind.requested}-{request}", "detail": detail}

    payloads = st.builds(details, requests, st.booleans())
    return st.tuples(st.just("activity"), st.sampled_from(kind.activity_kinds), payloads, any_turn)


_steps = st.one_of(
    st.tuples(st.just("prompt"), st.sampled_from(["user-1", "user-2", "user-3"])),
    st.tuples(st.just("turn_requested"), st.just("user-1")),
    st.tuples(st.just("session"), statuses, any_turn),
    st.tuples(
        st.sampled_from(["delta", "message"]),
        st.sampled_from(["answer-1", "answer-2"]),
        st.text(max_size=3),
        any_turn,
    ),
    st.tuples(st.just("activity"), st.just("tool.completed"), st.just({"data": {}}), any_turn),
    _request_activity(APPROVAL),
    _request_activity(QUESTION),
    st.tuples(st.just("plan"), st.sampled_from(["plan-1", "plan-2"]), st.just("Plan"), any_turn),
    st.tuples(st.just("checkpoint"), turns, st.integers(1, 3)),
)
_reverts = st.tuples(st.just("reverted"), st.integers(0, 2))


def _written(steps):
    scribe = Scribe()
    start = [scribe.project(), scribe.created()]
    return start + [getattr(scribe, method)(*arguments) for method, *arguments in steps]


def timelines(*, reverts=True):
    steps = st.one_of(*[_steps] * 9, _reverts) if reverts else _steps
    return st.lists(steps, min_size=4, max_size=30).map(_written)


_bodies = st.sampled_from([None, "text", 1e21, [], {"é": "\ud83d"}, {"requestId": 1}])
_bursts = st.tuples(
    st.sampled_from(["answer-1", "answer-2"]),
    st.lists(st.sampled_from(["a", "é", "\ud83d", "\ude00", ""]), min_size=2, max_size=4),
    any_turn,
    st.sampled_from(["assistant", "assistant", "reasoning", "user"]),
)


@st.composite
def tangled_timelines(draw):
    """Two threads that stream in bursts, reuse each other's ids, and disagree about the time."""
    scribes = Scribe("thread-1"), Scribe("thread-2")
    events = [scribes[0].project(), *(scribe.created() for scribe in scribes)]
    for _ in range(draw(st.integers(4, 16))):
        scribe = draw(st.sampled_from(scribes))
        match draw(st.integers(0, 7)):
            case 0 | 1:
                id, texts, turn, role = draw(_bursts)
                events += [scribe.message(id, t, turn, role=role, streaming=True) for t in texts]
            case 2 | 3:
                _, kind, payload, turn = draw(_request_activity(QUESTION))
                at = f"2026-01-0{draw(requests)}T00:00:00.000Z"
                events.append(scribe.activity(kind, payload, turn, id=draw(turns), createdAt=at))
            case 4:
                events.append(scribe.activity("tool.updated", draw(_bodies), id=draw(turns)))
            case 5:
                events.append(draw(st.sampled_from([scribe.created(), scribe.reverted(1)])))
            case _:
                method, *arguments = draw(_steps)
                events.append(getattr(scribe, method)(*arguments))
    return events
