"""What does one whole turn cost the real server?"""

from collections.abc import Iterator

from workbench.experiment.study import Observation, Point, Study, View
from workbench.t3.server.thread import play, require_stored, what_was_streamed
from workbench.t3.server.visit import ACTIVITIES, METRICS, ThreadVisit, on_own_threads

_COMMANDS, _DELTAS = 2, 5


def measure(point: Point[ThreadVisit]) -> Iterator[Observation]:
    visit = point.variant
    _ = visit.streamed
    with visit.thread.server.window() as window:
        play(visit.thread, "measured", commands=_COMMANDS, deltas=_DELTAS)
    require_stored(visit.thread)
    yield from visit.readings(window)
    yield what_was_streamed(visit.thread)


_VIEW = View(
    ("rows_read", "vm_steps", "statements", "wal_bytes"),
    "activities",
    "From the prompt until the server is idle again.",
    finding=("In a thread of {activities} activities, the rows read in one turn are {rows_read}.",),
)

STUDY = Study(
    name="server-turn",
    question="What does one whole turn cost the real server?",
    parameters=(ACTIVITIES,),
    variants=(),
    is_live=True,
    metrics=METRICS,
    measure=measure,
    method=(
        f"One turn of {_COMMANDS} commands and {_DELTAS} deltas, in a session that is running "
        "already, and a workspace without Git."
    ),
    views=(_VIEW,),
    on_source=on_own_threads(_VIEW),
)
