"""What does one streamed update cost the real server?"""

from workbench.experiment.study import View
from workbench.t3.server.scenario import ACTIVITIES, T3, scenario
from workbench.t3.server.thread import Thread

_DELTAS = 20


def _stream_an_answer(t3: T3, thread: Thread) -> None:
    """The mean of 20 deltas of 20 characters. Each is sent once the client has the one before."""
    with thread.turn() as turn:
        turn.stream()  # the first also opens the message
        with t3.window(per=_DELTAS) as window:
            turn.stream(_DELTAS)
    thread.require_stored()
    t3.predict(window, thread)


@scenario(
    "What does one streamed update cost the real server?",
    ACTIVITIES,
    on_source=_stream_an_answer,
    views=[
        View(
            ("rows_read", "vm_steps", "statements", "wal_bytes"),
            "activities",
            "Everything that the whole server does for one delta of an answer.",
            finding=[
                "In a thread of {activities} activities, the rows read for one delta are "
                "{rows_read}."
            ],
        )
    ],
)
def server_delta(t3: T3, activities: int) -> None:
    """The mean of 20 deltas of 20 characters. Each is sent once the client has the one before."""
    _stream_an_answer(t3, t3.history(activities))


STUDY = server_delta
