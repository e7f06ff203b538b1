"""What does one streamed update cost the real server?"""

from collections.abc import Iterator

from workbench.experiment.study import Observation, Point, Study, View
from workbench.t3.server.thread import DELTA_BYTES, DELTAS
from workbench.t3.server.visit import ACTIVITIES, METRICS, ThreadVisit, on_own_threads


def measure(point: Point[ThreadVisit]) -> Iterator[Observation]:
    window, answer = point.variant.streamed
    yield from point.variant.readings(window, per=DELTAS)
    yield answer


_VIEW = View(
    ("rows_read", "vm_steps", "statements", "wal_bytes"),
    "activities",
    "Everything that the whole server does for one delta of an answer.",
    finding=(
        "In a thread of {activities} activities, the rows read for one delta are {rows_read}.",
    ),
)

STUDY = Study(
    name="server-delta",
    question="What does one streamed update cost the real server?",
    parameters=(ACTIVITIES,),
    variants=(),
    is_live=True,
    metrics=METRICS,
    measure=measure,
    method=(
        f"The mean of {DELTAS} deltas of {DELTA_BYTES} characters, from an idle server to an idle "
        "one. Each is sent once the client has the one before."
    ),
    views=(_VIEW,),
    on_source=on_own_threads(_VIEW),
)
