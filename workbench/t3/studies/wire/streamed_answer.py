"""What does watching one v2 answer cost on the wire, as the answer grows?"""

import random
from collections.abc import Iterator
from functools import partial

from workbench.experiment.study import Answer, Observation, Parameter, Point, Reading, Study, View
from workbench.results.metrics import sizes
from workbench.t3.measuring.metered import linked
from workbench.t3.pipeline.clock import ManualClock
from workbench.t3.pipeline.v2.client import ThreadView
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.service import v2_service
from workbench.t3.pipeline.v2.wire import BOUNDED, LEAN, WireV2
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.workloads.fixtures_v2 import author_of
from workbench.t3.workloads.render_v2 import answer_update
from workbench.t3.workloads.text import Text


def measure(point: Point[WireV2]) -> Iterator[Observation]:
    author, clock, step = author_of("thread"), ManualClock(), point["update_bytes"]
    answer = Text(random.Random(0)).prose(point["answer_bytes"])
    with Store(point.scratch / "state.sqlite") as store:
        store.write([author.thread(), author.run(1, "running")])
        with linked(v2_service(Orchestrator(store), point.variant, clock.timer)) as link:
            view = ThreadView(link.client, "thread")
            view.open()
            with link.leg() as live:
                for end in range(step, len(answer) + step, step):
                    more = end < len(answer)
                    update = answer_update(author, "answer", answer[:end], streaming=more)
                    view.follow(link.server.loop.call(partial(store.write, update)))
    yield Reading("live_decoded_bytes", len("".join(live.messages).encode()))
    yield Reading("live_wire_bytes", live.wire_bytes)
    yield Answer.of("the client's timeline", view.state.rows)


STUDY = Study(
    name="streamed-answer",
    question="What does watching a v2 answer cost as it grows?",
    parameters=(
        Parameter(
            "answer_bytes",
            quick=(2000, 8000, 32_000),
            full=(2000, 8000, 32_000, 128_000),
            about="when it is complete",
            least=1,
            most=1_000_000,
        ),
        Parameter("update_bytes", (400,), about="that each update adds", least=1, most=1_000_000),
    ),
    variants=(BOUNDED, LEAN),
    job=WireV2,
    metrics=sizes("live_decoded_bytes live_wire_bytes"),
    measure=measure,
    # Each update stores the text so far as a message and as an item.
    writes=lambda at: float(at["answer_bytes"]) ** 2 / float(at["update_bytes"]),
    method=(
        "A client follows one answer over a deflated WebSocket, and acknowledges each update "
        "before the next. Decoded bytes are the JSON that it parses."
    ),
    views=(
        View(
            ("live_decoded_bytes", "live_wire_bytes"),
            "answer_bytes",
            "T3 sends the whole text twice in each update. Deflate hides that only up to 32 kB.",
            finding=(
                "To watch an answer of {answer_bytes} arrive, a v2 client parses "
                "{live_decoded_bytes[bounded]} of JSON.",
                "If each update held only its new text, that would be {live_decoded_bytes[lean]}.",
            ),
        ),
    ),
)
