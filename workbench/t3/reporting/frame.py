"""What the report says about T3 around its studies."""

from markupsafe import Markup

from workbench.reports.frame import Frame
from workbench.results.document import Document
from workbench.t3.reporting import headlines, running
from workbench.t3.reporting.published import beside_published
from workbench.t3.reporting.server import server_sections

_T3 = Markup('<a href="https://github.com/pingdotgg/t3code">T3 Code</a>')
_ON_THE_MODEL = Markup(
    "{} is a server for coding agents. A <i>thread</i> is one conversation, and an <i>activity</i> "
    "one step of a tool in it. We ran T3's designs from before and after three of its fixes, and "
    "one of our own, in a Python model of its first generation (v1)."
).format(_T3)
_ON_A_SOURCE = Markup(
    "What is in this {} file, and what its own threads cost in our Python model of that server."
).format(_T3)
_ON_THE_REAL_SERVER = Markup(
    "Measured on {} itself, unchanged, with a script in place of its coding agent. A <i>thread</i> "
    "is one conversation, and an <i>activity</i> one step of a tool in it."
).format(_T3)
_MODEL_BESIDE = (
    "The model is given the events that the server stored. It only stores and projects them, so it "
    "lacks command receipts, and whatever the server reads to ingest a provider's output or to "
    "react."
)
_METHOD = Markup(
    "The sizes of snapshots and frames carry over to T3's server, byte for byte. That server runs "
    "more SQL than the model, which leaves out talking to the agent and reacting to events. Times "
    "and heap sizes are Python's. The model runs on scratch SQLite files with "
    "<code>synchronous = OFF</code>; counts do not depend on that."
)
_WORDS = {
    "v1, v2": "T3's two generations. v2 is a rewrite of how threads are stored and sent.",
    "turn": "One prompt, and all that the agent does to answer it.",
    "delta": "One streamed piece of an answer, often a single word.",
    "event": "A record of one change. The server appends it to a log, and updates its tables.",
    "snapshot": "What a client downloads to open a thread.",
    "VM step": "One instruction of SQLite's virtual machine: a count of work that never varies.",
    "WAL": "SQLite's write-ahead log, to which every change is written first.",
}


def report_frame(results: Document) -> Frame:
    on_source = "source" in results.environment
    real = (row.variant for row in results.rows if row.study.startswith("server-"))
    if checkouts := list(dict.fromkeys(real)):
        return Frame(
            "What T3 Code's server costs",
            _ON_THE_REAL_SERVER,
            list(running.designs_of_checkouts(results, checkouts)),
            () if on_source else headlines.of_checkouts(checkouts),
            *server_sections(results),
            words=_WORDS,
            method=_MODEL_BESIDE,
        )
    return Frame(
        "What T3 Code's pipeline costs",
        _ON_A_SOURCE if on_source else _ON_THE_MODEL,
        list(running.design_of_source(results)) if on_source else (),
        () if on_source else headlines.OF_THE_MODEL,
        words=_WORDS,
        method=_METHOD,
        published_title="T3's published figures, beside ours",
        published=beside_published(results),
    )
