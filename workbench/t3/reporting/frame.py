"""What the report says about T3 around its studies."""

from markupsafe import Markup

from workbench.reports.frame import Frame
from workbench.results.document import Document
from workbench.t3.reporting.published import beside_published
from workbench.t3.reporting.server import server_sections

_INTRODUCTION = Markup(
    'Measured on a Python implementation of <a href="https://github.com/pingdotgg/t3code">T3 '
    "Code</a>'s pipeline, with {}. The sizes of snapshots and frames carry over to T3's server. "
    "Its SQL costs more than the model's, which leaves out provider ingestion and the reactors. "
    "Times and heap sizes are Python's."
)
_ON_THE_REAL_SERVER = Markup(
    'Measured on <a href="https://github.com/pingdotgg/t3code">T3 Code</a> itself, unchanged, with '
    "a scripted stand-in for its coding agent. A delta is one streamed piece of an answer. An "
    "activity is the start or the end of a tool call. A VM step is one instruction of SQLite's."
)
_MODEL_BESIDE = (
    "The model is given the events that the server stored. It only stores and projects them, so it "
    "lacks command receipts, and whatever the server reads to ingest a provider's output or to "
    "react."
)
_METHOD = Markup(
    "The model runs on scratch SQLite files with <code>synchronous = OFF</code>; counts do not "
    "depend on that."
)


def report_frame(results: Document) -> Frame:
    if any(row.study.startswith("server-") for row in results.rows):
        sections = Markup(server_sections(results))
        return Frame("What T3 Code's server costs", _ON_THE_REAL_SERVER, _MODEL_BESIDE, sections)
    workload = (
        "this log's own threads" if "source" in results.environment else "synthetic workloads"
    )
    return Frame(
        "What T3 Code's pipeline costs",
        _INTRODUCTION.format(workload),
        _METHOD,
        published_title="T3's published figures, beside ours",
        published=beside_published(results),
    )
