"""Which counter exposes each real incident, and what does its fix do to that counter?"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from workbench.experiment.point import Point
from workbench.experiment.study import Parameter, Reading, Study
from workbench.results.metrics import counts, label, show, sizes
from workbench.results.row import Row
from workbench.t3.measuring.histories import private_fixture
from workbench.t3.studies.faults.incidents.cases import CASES
from workbench.t3.workloads.incidents import INCIDENTS, write_incident


class Side(NamedTuple):
    name: str
    is_fixed: bool


def measure(point: Point[Side]) -> Iterator[Reading]:
    name = point["incident"]
    case = CASES[name]
    design = case.after if point.variant.is_fixed else case.before
    path = private_fixture(point, f"incident {name}", partial(write_incident, name))
    yield Reading(case.counter, None if design is None else case.measure(path, design))


def gallery(rows: Sequence[Row]) -> list[list[str]]:
    found = {(row.params["incident"], row.variant): show(row.value, row.unit) for row in rows}
    return [["Incident", "Reported in", "Diagnosed as", "Counter", "Before", "After", "Fix"]] + [
        [
            *(name, incident.link.removeprefix("https://github.com/")),
            *(incident.cause or "leaves no trace", label(CASES[name].counter)),
            *(found.get((name, side), "") for side in ("before", "after")),
            CASES[name].fix,
        ]
        for name, incident in INCIDENTS.items()
        if any(key[0] == name for key in found)
    ]


def tally(rows: Sequence[Row]) -> Iterator[str]:
    found = {(row.params["incident"], row.variant): row.value for row in rows}
    pairs = [(found.get((name, "before")), found.get((name, "after"))) for name in INCIDENTS]
    if lowered := [after < before for before, after in pairs if before and after is not None]:
        yield (
            f"We rebuilt {len(lowered)} slowdowns that people reported, each with its fix. "
            f"In {sum(lowered)} of them, one counter shows the fix working."
        )


STUDY = Study(
    name="incidents",
    question="Which counter exposes each real incident?",
    parameters=(
        Parameter("incident", tuple(INCIDENTS), about="from a public report", closed=True),
    ),
    variants=(Side("before", is_fixed=False), Side("after", is_fixed=True)),
    metrics=(
        *counts("rows_read_for_a_delta delta_events cursor_writes_for_an_event busy_errors"),
        *counts("rows_read_for_a_reconnect rows_read_at_boot rows_read_for_a_visit"),
        *counts("vm_steps_for_an_open"),
        *sizes("wal_bytes_for_a_delta activity_bytes model_json_bytes stored_bytes"),
        *sizes("bytes_read_for_an_open largest_event_bytes"),
        *sizes("replay_peak_bytes", "heap"),
    ),
    measure=measure,
    conclude=tally,
    tabulate=gallery,
    method=(
        "Each incident is a small database with the reported mechanism, not the reported size. "
        "Both sides run on our model of T3, and a side whose tables or responses are wrong stops "
        "the run. After is the fix that was shipped, proposed or applied by hand, unless it is "
        "marked as ours. We have not built one for the giant file list."
    ),
)
