"""What the report says about T3 around its studies."""

from markupsafe import Markup

from workbench.reports.frame import Frame
from workbench.results.document import Document
from workbench.t3.reporting.published import beside_published

_INTRODUCTION = Markup(
    'Measured on a Python implementation of <a href="https://github.com/pingdotgg/t3code">T3 '
    "Code</a>'s pipeline, with {}. Counts and byte sizes carry over to T3's Node server. Times and "
    "heap sizes are Python's, and do not."
)
_METHOD = Markup(
    "The model runs on scratch SQLite files with <code>synchronous = OFF</code>; counts do not "
    "depend on that."
)


def report_frame(results: Document) -> Frame:
    workload = (
        "this log's own threads" if "source" in results.environment else "synthetic workloads"
    )
    return Frame(
        "What T3 Code's pipeline costs",
        _INTRODUCTION.format(workload),
        _METHOD,
        "T3's published figures, beside ours",
        beside_published(results),
    )
