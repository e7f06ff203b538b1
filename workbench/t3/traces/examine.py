"""From a trace to its diagnosis."""

from functools import partial
from pathlib import Path

from workbench.diagnosis.finding import Layout
from workbench.diagnosis.names import Names
from workbench.diagnosis.result import Diagnosis
from workbench.t3.traces.chart import course_of, trace_charts
from workbench.t3.traces.facts import gather
from workbench.t3.traces.findings import findings
from workbench.t3.traces.tables import overview, tables_of, totals_of, unexamined

_ANONYMOUS_SOURCE = "an anonymous trace"
_MOST_COURSES = 2


def examine_trace(path: Path, names: Names) -> Diagnosis:
    """Given any one of a trace's rotated files, or their folder, it reads them all."""
    facts = gather(path, names)
    source = _ANONYMOUS_SOURCE if names.is_anonymous else path.absolute().name
    totals, tables = totals_of(facts), tables_of(facts)
    operations = tables["operations"]
    courses = [course_of(facts.timeline, each.series) for each in facts.culprits[:_MOST_COURSES]]

    layout = Layout(
        overview(facts, totals, operations),
        ("growth", "operations", "statements"),
        has_content=bool(facts.followed),
        charts=partial(trace_charts, source, operations.rows, courses),
    )
    found = findings(facts)
    return Diagnosis(source, totals, found, tables, unexamined(facts), operations.rows, layout)
