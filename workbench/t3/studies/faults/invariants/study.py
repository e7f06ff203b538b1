"""Do v2's rules hold, and what does breaking each one cost?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from workbench.base.text import show
from workbench.experiment.study import Parameter, Point, Reading, Study
from workbench.results.metrics import Metric, label
from workbench.results.row import Row
from workbench.t3.measuring.scratch import NotMeasured, Scratch
from workbench.t3.studies.faults.invariants.rule import RULES

for _module in ("threads", "sidebar", "store", "background"):
    import_module(f"{__package__}.{_module}")  # each registers its rules

IDS = tuple(sorted(RULES, key=lambda id: (id[0] != "W", int(id[1:]))))


# A design, the verdict that it should get, and how to say that of several rules.
_TALLIES = (
    ("t3", 1, "In our model of T3's v2, {} rules hold."),
    ("naive", 0, "A naive design breaks its rule in {} cases, so those checks can fail."),
)
_OF_ONE_RULE = {
    ("t3", 1): "In our model of T3's v2, rule {} holds.",
    ("t3", 0): "In our model of T3's v2, rule {} is broken.",
    ("naive", 0): "A naive design breaks rule {}, so that check can fail.",
    ("naive", 1): "A naive design keeps rule {} too, so that check proves nothing.",
}


class Design(NamedTuple):
    name: str


def measure(point: Point) -> Iterator[Reading]:
    rule, holds, value = RULES[point["rule"]], None, None
    if point.variant.name in rule.designs:
        with suppress(NotMeasured), Scratch(point.scratch) as scratch:
            holds, value = rule.check(scratch, rule.designs[point.variant.name])
        yield Reading("holds", None if holds is None else int(holds))
        yield Reading(rule.counter, value)


def scoreboard(rows: Sequence[Row]) -> list[list[str]]:
    found = {(row.params["rule"], row.variant, row.metric): row.value for row in rows}
    lines = [["Rule", "Statement", "Verdict", "Counter", "T3", "Naive", "Naive design"]]
    for id in (id for id in IDS if any(key[0] == id for key in found)):
        rule, verdicts = RULES[id], {1: "holds", 0: "BROKEN", None: "not measured"}
        counts = [
            show(found[key]) if (key := (id, design, rule.counter)) in found else ""
            for design in ("t3", "naive")
        ]
        holds = found.get((id, "t3", "holds"))
        verdict = verdicts[None if holds is None else int(holds)]
        if rule.is_illustration:
            verdict = "illustration" if holds else f"illustration, {verdict}"
        lines.append([id, rule.statement, verdict, label(rule.counter), *counts, rule.origin])
    return lines


def tally(rows: Sequence[Row]) -> Iterator[str]:
    shown = {row.params["rule"] for row in rows}
    illustrations = [id for id in IDS if id in shown and RULES[id].is_illustration]
    rows = [row for row in rows if row.params["rule"] not in illustrations]
    for design, wanted, sentence in _TALLIES:
        verdicts = {
            r.params["rule"]: r.value for r in rows if (r.variant, r.metric) == (design, "holds")
        }
        others = [str(id) for id, value in verdicts.items() if value != wanted]
        if len(verdicts) == 1:
            ((id, verdict),) = verdicts.items()
            unseen = f"Rule {id} was not measured for {design}."
            yield unseen if verdict is None else _OF_ONE_RULE[design, int(verdict)].format(id)
        elif verdicts:
            rest = f" Not so, or not measured: {', '.join(others)}." if others else ""
            share = f"{len(verdicts) - len(others)} of {len(verdicts)}"
            yield sentence.format(share) + rest
    if illustrations:  # a terminal shows their rows without the scoreboard's label
        yield f"Illustrations on a toy, and not counted: {', '.join(illustrations)}."


STUDY = Study(
    name="invariants",
    question="Do the rules that keep v2 fast hold?",
    parameters=(
        Parameter("rule", IDS, about="W for the wire, B for background work", closed=True),
    ),
    variants=(Design("t3"), Design("naive")),
    metrics=(
        Metric("holds", better="higher"),
        *(Metric(each.counter, each.unit) for each in RULES.values()),
    ),
    measure=measure,
    conclude=tally,
    tabulate=scoreboard,
    method=(
        "Each rule has a small workload, a counter and a pass condition; one about growth is "
        "counted at two sizes. A rule holds only if the work's result is right too. Many have a "
        "naive design that shows the check failing: the table says whether it models earlier T3 "
        "code or is inferred by us. An illustration runs on a toy, and is not counted."
    ),
)
