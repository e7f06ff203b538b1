"""What does one whole turn cost the real server?"""

from workbench.experiment.study import View
from workbench.t3.server.scenario import ACTIVITIES, T3, scenario
from workbench.t3.server.thread import Thread


def _play_a_turn(t3: T3, thread: Thread) -> None:
    thread.watch()
    with t3.window() as window:
        thread.play(commands=2, deltas=5)
    thread.require_stored()
    t3.predict(window, thread)


def _on_own_thread(t3: T3, thread: Thread) -> None:
    """One turn of 2 commands and 5 deltas, after a turn that starts the thread's session."""
    thread.play()
    _play_a_turn(t3, thread)


@scenario(
    "What does one whole turn cost the real server?",
    ACTIVITIES,
    on_source=_on_own_thread,
    views=[
        View(
            ("rows_read", "vm_steps", "statements", "wal_bytes"),
            "activities",
            "From the prompt until the server is idle again.",
            finding=[
                "In a thread of {activities} activities, the rows read in one turn are {rows_read}."
            ],
        )
    ],
)
def server_turn(t3: T3, activities: int) -> None:
    """One turn of 2 commands and 5 deltas, in a running session and a workspace without Git."""
    _play_a_turn(t3, t3.history(activities))


STUDY = server_turn
