"""What does opening a thread cost on the real server?"""

from collections.abc import Iterator

from workbench.experiment.study import Answer, Observation, Point, Prediction, Reading, Study, View
from workbench.t3.measuring.readings import json_bytes_by_field, json_reading
from workbench.t3.server.thread import require_stored
from workbench.t3.server.visit import ACTIVITIES, METRICS, ThreadVisit, on_own_threads


def measure(point: Point[ThreadVisit]) -> Iterator[Observation]:
    visit, found = point.variant, point.variant.found
    thread = visit.thread
    with thread.server.window() as window:
        answer = thread.open()
    shown = thread.dialect.shown(snapshot := answer.json())
    if thread.heard.has_ended:  # our own history, whose last turn we know
        require_stored(thread)
    yield Reading("json_bytes", len(answer.body), json_bytes_by_field(snapshot), found)
    yield Reading("gzip_bytes", answer.sent_bytes, at=found)
    for metric in ("statements", "rows_read", "bytes_read", "vm_steps"):
        yield Reading(metric, getattr(window.trace, metric), window.trace.causes(metric), found)
    if visit.model and (body := visit.model.open()):
        yield Prediction(**vars(json_reading(body, at=found)))
    yield Answer.of("the messages that are opened", shown.texts)
    yield Answer.of("the activities that are opened", sorted(shown.activities))


_VIEW = View(
    ("json_bytes", "gzip_bytes", "bytes_read"),
    "activities",
    "What a client downloads, and what the server reads to build it.",
    finding=("Opening a thread of {activities} activities downloads {json_bytes}.",),
)

STUDY = Study(
    name="server-open",
    question="What does opening a thread cost on the real server?",
    parameters=(ACTIVITIES,),
    variants=(),
    is_live=True,
    metrics=METRICS,
    measure=measure,
    method=(
        "The request that its client makes: the newest ten turns in v1, and in v2 the bounded "
        "snapshot where there is one. gzip bytes are the body as the server sent it."
    ),
    views=(_VIEW,),
    on_source=on_own_threads(_VIEW),
)
