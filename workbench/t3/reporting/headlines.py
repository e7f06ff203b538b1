"""The three questions that a report on T3 answers first."""

from collections.abc import Sequence

from workbench.experiment.study import View
from workbench.reports.frame import Headline

_STREAMING = "What does one streamed word cost?"
_OPENING = "How big is a thread to open?"
_MEMORY = "How much stays in memory?"


def _roles(before: str, after: str, ours: str) -> dict[str, str]:
    return {before: "T3 before", after: "T3 after", ours: "ours"}


OF_THE_MODEL = (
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
    Headline(
        "retained-memory",
        _MEMORY,
        View(
            ["json_bytes"],
            "threads",
            "",
            {"open_request": True},
            [
                "{threads} busy threads that wait for an approval kept {json_bytes[full]} in "
                "memory, and keep {json_bytes[slim]} since T3 dropped what it never reads."
            ],
        ),
        _roles("full", "slim", "lean"),
        {"lean": "+ {shelved_bytes[lean]} moved to temporary tables"},
    ),
)
_OF_A_SERVER = (
    (
        *("server-delta", _STREAMING, "rows_read", "activities"),
        "In a thread of {activities} activities, the rows read to store one piece of an answer are "
        "{rows_read}.",
    ),
    (
        *("server-open", _OPENING, "json_bytes", "activities"),
        "Opening a thread of {activities} activities downloads {json_bytes}.",
    ),
    (
        *("server-memory", _MEMORY, "heap_growth_bytes", "threads"),
        "After {threads} threads of one turn each, the heap has grown by {heap_growth_bytes}.",
    ),
)


def of_checkouts(names: Sequence[str]) -> list[Headline]:
    return [
        Headline(study, question, View([metric], along, "", finding=[text]), {n: n for n in names})
        for study, question, metric, along, text in _OF_A_SERVER
    ]
