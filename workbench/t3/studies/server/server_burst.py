"""How long does a burst of subagents hold up its own thread, and another?"""

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import ACTIVITIES, T3, scenario

_ROUNDS, _COMMANDS = 3, 4


@scenario(
    "How long does a burst of subagents hold up its own thread, and another?",
    ACTIVITIES,
    Parameter("subagents", (10,), about="that work at once", least=1, most=1000),
    views=[
        View(
            ("events_ahead", "other_wait_ns", "own_wait_ns", "rows_read"),
            "activities",
            "Events ahead are those stored while the other thread's delta waited.",
            finding=[
                "Beside a burst on a thread of {activities} activities, another thread's delta "
                "waits {other_wait_ns}.",
                "Meanwhile the server stores other events first: on average {events_ahead}.",
            ],
        )
    ],
)
def server_burst(t3: T3, activities: int, subagents: int) -> None:
    """Each subagent runs 4 commands at once, and then their parent says a word. When a tenth of
    that is stored, another thread says one too. Figures are the mean of 3 such bursts.
    """
    sent, own, others = 2 * _COMMANDS * subagents, [], []
    with t3.history(activities).turn() as parent, t3.thread().turn() as other:
        children = parent.subagents(subagents)
        parent.stream()
        other.stream()
        with t3.window(per=_ROUNDS) as window:
            for _ in range(_ROUNDS):
                for child in children * _COMMANDS:
                    child.command()
                own_word = parent.say()
                t3.wait_for_events(sent // 10)
                others.append(other.say()())
                own.append(own_word())
                t3.wait_until_idle()
    # A server that merges progress does so by the clock, and keeps more of it on a slow day.
    window.varies(2 if (window["events"] or 0) < sent else 0.05)
    ahead = sum(each.events_ahead for each in others) / _ROUNDS
    cause = "the busy thread's events, stored first"
    window.note("events_ahead", ahead, {cause: ahead}, slack=(window["events"] or 0) / 3 + 10)
    window.note_times("other_wait_ns", [each.wait_ns for each in others])
    window.note_times("own_wait_ns", [each.wait_ns for each in own])


STUDY = server_burst
