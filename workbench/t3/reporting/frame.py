"""What the report says about T3 around its studies."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from workbench import bundled
from workbench.base.files import read_toml
from workbench.base.text import show
from workbench.experiment.study import View
from workbench.experiment.subject import Frame, Headline, PublishedFigure
from workbench.results.headlines import listed, short
from workbench.results.table import Results
from workbench.t3.reporting.presentation import is_real
from workbench.t3.reporting.server import server_sections

# The three questions that a report on T3 answers first.

_STREAMING = "What does one streamed word cost?"
_OPENING = "How big is a thread to open?"
_MEMORY = "How much stays in memory?"


def _roles(before: str, after: str, ours: str) -> dict[str, str]:
    return {before: "T3 before", after: "T3 after", ours: "ours"}


_MODEL_HEADLINES = (
    Headline(
        "delta-cost",
        _STREAMING,
        View(
            ["vm_steps"],
            "activities",
            "",
            finding=[
                "In a thread of {activities} activities, storing one piece of an answer took "
                "SQLite {vm_steps[rescan]} steps, and takes {vm_steps[routed]} since T3 stopped "
                "rereading the thread."
            ],
        ),
        _roles("rescan", "routed", "lean"),
    ),
    Headline(
        "snapshot-size",
        _OPENING,
        View(
            ["json_bytes"],
            "turns",
            "",
            finding=[
                "Opening a thread of {turns} turns downloaded {json_bytes[raw]} of JSON, and takes "
                "{json_bytes[paged]} since T3 trims tool output and sends only ten turns."
            ],
        ),
        _roles("raw", "paged", "lean-paged"),
    ),
)
_IN_MEMORY = {
    "retained_bytes": (
        "{threads} busy threads that wait for an approval kept {retained_bytes[full]} of Python's "
        "heap, and keep {retained_bytes[slim]} since T3 dropped what it never reads. T3 published "
        "their size as JSON: here {json_bytes[full]} and {json_bytes[slim]}."
    ),
    "json_bytes": (
        "As JSON, what is kept of {threads} busy threads that wait for an approval was "
        "{json_bytes[full]}, and is {json_bytes[slim]} since T3 dropped what it never reads. "
        "These results have no heap sizes."
    ),
}


def _memory_headline(results: Results) -> Headline:
    heaps = results.where(study="retained-memory", metric="retained_bytes").rows
    metric = "retained_bytes" if any(row.value for row in heaps) else "json_bytes"
    return Headline(
        "retained-memory",
        _MEMORY,
        View([metric], "threads", "", {"open_request": True}, [_IN_MEMORY[metric]]),
        _roles("full", "slim", "lean"),
        {"lean": "+ {shelved_bytes[lean]} moved to temporary tables"},
    )


_OF_A_SERVER = (
    (
        *("server-delta", _STREAMING, "rows_read", "activities"),
        "In a thread of {activities} activities, the rows read to store one piece of an answer are "
        "{rows_read}.",
    ),
    (
        *("server-open", _OPENING, "json_bytes", "activities"),
        "Opening a thread of {activities} activities downloads {json_bytes} of JSON.",
    ),
    (
        *("server-memory", _MEMORY, "heap_growth_bytes", "threads"),
        "After {threads} threads of one turn each, the heap has grown by {heap_growth_bytes}.",
    ),
)


def _checkout_headlines(names: Sequence[str]) -> list[Headline]:
    return [
        Headline(study, question, View([metric], along, "", finding=[text]), {n: n for n in names})
        for study, question, metric, along, text in _OF_A_SERVER
    ]


# T3's published figures, each with what we measured for the same thing.

_COLUMNS = ("study", "variant", "metric")


def _beside_published(results: Results) -> list[PublishedFigure]:
    """Only the figures that these results have a counterpart for."""
    comparisons = []
    for figure in read_toml(bundled.DATA / "published.toml")["figure"]:
        rows = [
            row
            for row in results.where(**{key: figure[key] for key in _COLUMNS}).rows
            if figure["params"].items() <= row.params.items()
        ]
        if values := sorted({row.value for row in rows if row.value is not None}):
            published, unit = figure["value"], rows[0].unit
            furthest = max(values, key=lambda value: abs(value - published))
            comparisons.append(
                PublishedFigure(
                    figure["what"],
                    show(published, unit),
                    " to ".join(dict.fromkeys(show(values[end], unit) for end in (0, -1))),
                    _difference(furthest, published),
                    figure["source"],
                )
            )
    return comparisons


def _difference(ours: float, published: float) -> str:
    if ours == published:
        return "equal"
    return f"{ours / published - 1:+.0%}" if published else "differs"


# Which of T3's designs a user's own checkout or file is running, as far as that can be seen.

_SEEN_IN_ITS_SQL = {
    "rescan": "v1 without the streaming fix: it rereads a thread for each piece of an answer",
    "scoped": "v1 with half of the streaming fix: it no longer rereads the thread",
    "routed": "v1 with the streaming fix",
    "v2": "v2, which stores the whole text so far with each update",
}
_AFTER_THE_FIXES = {"v1": "`routed`, `paged` and `slim`", "v2": "`v2` and `bounded`"}


def _designs_of_checkouts(results: Results, names: list[str]) -> Iterator[str]:
    predicted = (row for row in results.predictions if "design" in row.params)
    seen = {row.variant: str(row.params["design"]) for row in predicted}
    for name in names:
        if design := _SEEN_IN_ITS_SQL.get(seen.get(name, "")):
            yield f"“{short(name)}” runs {design}. Our model calls that `{seen[name]}`."


def _design_of_source(results: Results) -> Iterator[str]:
    generations = [each for each in _AFTER_THE_FIXES if each in results.distinct("generation")]
    if not generations:
        return
    yield (
        f"The threads measured here were written by T3's {listed(generations)}. With its fixes "
        "of August 2026, it runs the designs called "
        f"{'; '.join(_AFTER_THE_FIXES[each] for each in generations)}."
    )
    if "v1" in generations:
        yield (
            "A file does not show whether its server has v1's fixes, so the charts give both. "
            "`workbench report --checkout` tells them apart."
        )


# What the report says about T3 around its studies.

_T3 = Markup('<a href="https://github.com/pingdotgg/t3code">T3 Code</a>')
_ON_THE_MODEL = Markup(
    "{} is a server for coding agents. A <i>thread</i> is one conversation, and an <i>activity</i> "
    "one step of a tool in it. We ran T3's designs from before and after its fixes, and our own, "
    "in a Python model. Figures are of its first generation (v1) unless they say v2."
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
    "VM step": (
        "One instruction of SQLite's virtual machine. The count does not depend on the machine's "
        "speed, though random keys move it a little."
    ),
    "WAL": "SQLite's write-ahead log, to which every change is written first.",
}


def report_frame(results: Results) -> Frame:
    on_source = "source" in results.environment
    real = (row.variant for row in results.rows if is_real(row))
    if checkouts := list(dict.fromkeys(real)):
        return Frame(
            "What T3 Code's server costs",
            _ON_THE_REAL_SERVER,
            list(_designs_of_checkouts(results, checkouts)),
            () if on_source else _checkout_headlines(checkouts),
            *server_sections(results),
            words=_WORDS,
            method=_MODEL_BESIDE if results.predictions else "",
        )
    return Frame(
        "What T3 Code's pipeline costs",
        _ON_A_SOURCE if on_source else _ON_THE_MODEL,
        list(_design_of_source(results)) if on_source else (),
        () if on_source else (*_MODEL_HEADLINES, _memory_headline(results)),
        words=_WORDS,
        method=_METHOD,
        published_title="T3's published figures, beside ours",
        published=_beside_published(results),
    )
