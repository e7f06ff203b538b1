"""What was found wrong in a recorded program, and who held its write locks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.base.text import show
from workbench.display.blocks import Block, Paragraph, Section, Table
from workbench.display.text import Name, Prose

_MOST_HOLDERS, _LEAST_HOLD_NS, _LONGEST_NAME = 5, 100_000_000, 70


@dataclass(frozen=True)
class Waste:
    cause: str
    summary: str
    advice: str
    evidence: Mapping[str, Any]  # with the `statement` and its `caller`


@dataclass(frozen=True)
class Holder:
    """The write transactions that one line opened."""

    statement: str
    caller: str
    transactions: int
    held_ns: int
    longest_ns: int


def waste_blocks(findings: Sequence[Waste], holders: Sequence[Holder]) -> list[Block]:
    blocks: list[Block] = []
    for number, each in enumerate(findings, 1):
        statement, caller = (str(each.evidence.get(key, "")) for key in ("statement", "caller"))
        lines = Paragraph(
            Prose(each.summary),
            statement and ("Statement: ", Name(statement)),
            caller and ("Run by: ", Name(caller)),
            Prose(f"Advice: {each.advice}"),
        )
        blocks.append(Section(f"{number}. {each.cause}", [lines]))
    rows = [
        [Name(each.statement), each.caller, show(each.transactions), show(each.longest_ns, "ns")]
        for each in holders[:_MOST_HOLDERS]
        if each.longest_ns >= _LEAST_HOLD_NS
    ]
    if rows:
        header = ["opened by", "caller", "transactions", "longest"]
        title = "Write transactions that were held for long"
        blocks.append(Table(header, rows, numbers=(2, 3), title=title, longest_name=_LONGEST_NAME))
    return blocks
