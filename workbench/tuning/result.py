"""What one call of `tune` found, and what it has to say about that."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from textwrap import fill
from typing import TYPE_CHECKING

from workbench.base.errors import needs_the_full_package
from workbench.base.text import counted, printable, show, show_change
from workbench.display.blocks import Block, Bullets, Code, Footnote, Item, Paragraph, Section, Table
from workbench.display.charts import (
    LONGEST_HEADING,
    Bar,
    Chart,
    Charts,
    bar_chart,
    draw_bars,
    themed,
)
from workbench.display.displayed import Displayed
from workbench.display.looks import AFTER, BEFORE, BETWEEN
from workbench.display.text import Name
from workbench.results.headlines import sentence, short
from workbench.results.metrics import label, unit_of
from workbench.sqlite.statements import without_comments
from workbench.tuning.costs import LEAST_GAIN, Costs, Totals
from workbench.tuning.masking import FLAG
from workbench.tuning.proof import Moved, NotReplayed, Proof

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT = 1
_PRICED = ("vm_steps", "pages_touched", "page_reads", "wal_bytes", "file_bytes")
_MOST_LISTED = 8
_REORDERED = "The same rows in another order, which the query leaves open: ties, or no ORDER BY"
_UNREAD = "Indexes that are written, and not read in this recording"
_UNREAD_IS_NOT_UNNEEDED = (
    "This is no advice to drop them: code that was not recorded may depend on them."
)
_LABEL_WIDTH, _LABEL_LINES = 46, 3


@dataclass(frozen=True)
class PricedIndex:
    """An index that is no part of the advice, and what the recording costs with and without it."""

    index: str  # its name; or its keys, if it does not exist
    table: str
    present: Totals
    absent: Totals
    risks: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Tuning(Displayed):
    page_title = "What would make it cheaper"

    searched: bool
    unchanged: Totals
    changes: tuple[Proof, ...]  # best first, and each made alone
    together: Proof | None  # the advice as a whole, if it has several lines
    not_replayed: tuple[NotReplayed, ...]
    remarks: tuple[str, ...]
    unread: tuple[PricedIndex, ...]  # written, and not read in this recording
    unsafe: tuple[PricedIndex, ...]  # which would pay, but could make later writes fail
    near_misses: tuple[Proof, ...]  # which help some statement, and are no part of the advice
    setup: Totals | None  # what tests did outside their bodies, which is in no other total

    @property
    def advice(self) -> list[Proof]:
        """A search also keeps a line that pays only beside the others."""
        good = [
            each for each in self.changes if each.recommended or (self.searched and not each.risks)
        ]
        whole = self.together
        if not good:
            return []
        pays = whole and whole.recommended and (self.searched or whole.after.beats(good[0].after))
        return good if pays else good[:1]

    @property
    def sql(self) -> str:
        """What is recommended, to paste, with each line's price above it. It may be empty."""
        return "\n".join(
            f"-- {_price(each.before, each.after)}{_caveats(each)}\n{_written_out(each)}"
            for each in self.advice
        )

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self))

    @needs_the_full_package("a data frame")
    def to_frame(self) -> "DataFrame":
        """A line for each change and metric."""
        from pandas import DataFrame

        lines = [
            (proof.sql, proof.identical, proof.recommended, *price)
            for proof in self.changes
            for price in _prices(proof)
        ]
        return DataFrame(
            lines, columns=["sql", "identical", "recommended", "metric", "before", "after"]
        )

    @needs_the_full_package("a chart")
    def plot(self) -> "Figure":
        """The whole recording's costs, unchanged and with each change."""
        from matplotlib import pyplot

        cases = [("Unchanged", self.unchanged, BEFORE)]
        cases += [
            (_bar_name(p, s), p.after, AFTER if p.recommended else BETWEEN) for s, p in self._tried
        ]
        figure = pyplot.figure(figsize=(11, 1.1 + 0.6 * len(cases)), layout="constrained")
        priced = _priced(self.unchanged)
        with themed():
            for ax, metric in zip(
                figure.subplots(1, len(priced), sharey=True), priced, strict=True
            ):
                bars = [Bar(getattr(totals, metric), name, look) for name, totals, look in cases]
                draw_bars(ax, [("", bars)], unit_of(metric))
                ax.set(title=label(metric), xticks=[], xlim=(0, ax.get_xlim()[1] * 1.3))
                ax.spines["bottom"].set_visible(False)
            figure.suptitle("What the whole recording costs; less is better")
        return figure

    @property
    def _tried(self) -> list[tuple[str, Proof]]:
        proofs = [(e.sql.strip() or f"Without {e.replaces}", e) for e in self.changes]
        return [*proofs, ("Together", self.together)] if self.together else proofs

    def page_blocks(self) -> list[Block]:
        def chart(metric: str) -> Chart:
            groups = [("Unchanged", [Bar(getattr(self.unchanged, metric), look=BEFORE)])]
            for name, proof in self._tried:
                size, look = getattr(proof.after, metric), AFTER if proof.recommended else BETWEEN
                said = show(size, unit_of(metric)) + ("" if proof.recommended else " ✗")
                name = re.sub("^CREATE INDEX .*? ON ", "Index on ", " ".join(name.split()))
                groups.append((short(name, LONGEST_HEADING), [Bar(size, "", look, said)]))
            return bar_chart(sentence(label(metric)), groups, unit_of(metric))

        advice, *rest = self.blocks()
        charts = [chart(metric) for metric in _priced(self.unchanged) if self.changes]
        caption = "What the whole recording costs with each change. Less is better."
        if not all(proof.recommended for _, proof in self._tried):
            caption += " ✗ marks one that is not recommended on its own."
        return [advice, Charts(charts, caption), *rest]

    def blocks(self) -> Iterator[Block]:
        yield Section(_headline(self), [Code(self.sql, "sql")])
        if self.together:
            yield _section("Together", self.together, "")
        if not (self.searched and self.together):  # whose lines have their prices above
            title = "Alone" if len(self.changes) > 1 else "Measured"
            yield from (_section(title, proof, _as_tried(proof)) for proof in self.changes)
        if self.near_misses:
            misses = [*map(_near_miss, self.near_misses)]
            yield Section("Near misses", [_cut("Each was tried alone, and is no advice", misses)])
        if self.unsafe:
            title = "These would pay, but can make later writes fail"
            yield Section("Not recommended", [_cut(title, [*map(_unsafe, self.unsafe)])])
        if self.unread:
            costs = _cut("What each one costs", [*map(_unread, self.unread)])
            yield Section(_UNREAD, [costs, Paragraph(_UNREAD_IS_NOT_UNNEEDED)])
        if inexact := self.not_replayed:
            calls = counted(sum(each.calls for each in inexact), "call")
            items = [
                Item(Name(e.statement), [f"{counted(e.calls, 'call')}: {e.reason}"])
                for e in inexact
            ]
            title = f"{counted(len(inexact), 'statement')}, {calls}"
            yield Section("Not replayed as it ran", [_cut(title, items)])
        yield Section("Limits", [Footnote(*self.remarks)])


def _written_out(proof: Proof) -> str:
    """Only what is whole, and meant for the database, is left so that it would run."""
    lines = [
        *proof.notes,
        *([f"Values are hidden; {FLAG} prints them."] if proof.hides_values else []),
    ]
    if proof.kind == "transaction":
        lines.append("In the program, BEGIN IMMEDIATE before the first and COMMIT after the last,")
        lines.append(f"with no commit between them: {proof.replaces}")
    elif proof.replaces is not None:
        old, new = proof.replaces.strip(), proof.sql.strip()
        lines.append(f"In the program, replace {old}\nwith {new or 'nothing'}")
    elif proof.hides_values:
        lines.append(_ended(proof.sql))
    comments = [f"-- {line}" for line in "\n".join(lines).splitlines()]
    return "\n".join([*comments, _ended(proof.sql)] if _is_plain(proof) else comments)


def _is_plain(proof: Proof) -> bool:
    return proof.replaces is None and not proof.hides_values


def _priced(costs: Costs) -> list[str]:
    """The metrics that were counted."""
    return [name for name in _PRICED if getattr(costs, name, None) is not None]


def _prices(proof: Proof) -> list[tuple[str, int, int]]:
    """Each metric, before and after."""
    return [
        (name, getattr(proof.before, name), getattr(proof.after, name))
        for name in _priced(proof.before)
    ]


def _ended(sql: str) -> str:
    return f"{without_comments(sql)};"


def _price(before: Totals, after: Totals) -> str:
    return ", ".join(
        f"{label(name)} {_share(getattr(before, name), getattr(after, name))}"
        for name in _priced(before)
    )


def _unread(each: PricedIndex) -> Item:
    return Item(
        Name(f"{each.index} on {each.table}"), [f"without it: {_price(each.present, each.absent)}"]
    )


def _unsafe(each: PricedIndex) -> Item:
    price = f"with it: {_price(each.absent, each.present)}"
    return Item(Name(f"an index on {each.table}({each.index})"), [price, *each.risks])


def _near_miss(proof: Proof) -> Item:
    """An index is described, so that nobody pastes it."""
    name = re.sub(r"(?m)^CREATE INDEX .*? ON ", "an index on ", proof.sql)
    verdict = "the advice does its work" if proof.recommended else _verdict(proof)
    details = [_price(proof.before, proof.after), verdict, *proof.risks]
    return Item(Name(" ".join(name.split())), details)


def _caveats(proof: Proof) -> str:
    statements = counted(len(proof.reordered), "statement")
    text = f"; rows come in another order from {statements}" if proof.reordered else ""
    return text if proof.recommended else f"{text}; it pays only together with the other lines"


def _share(before: int, after: int) -> str:
    if before == after:
        return "unchanged"
    shows_as_a_share = before and abs(after / before - 1) >= 0.0005
    text = f"{after / before - 1:+,.1%}" if shows_as_a_share else f"{after - before:+,}"
    return text.replace("-", "−")


def _headline(found: Tuning) -> str:
    ran = f"Replayed {counted(found.unchanged.statements, 'statement')}"
    if setup := found.setup:
        share = setup.overall / max(setup.overall + found.unchanged.overall, 1)
        ran += f", and left {setup.statements:,} of the tests' set-up out of the price"
        ran += f" ({share:.0%} of the whole cost)"
    if found.advice:
        return f"{ran}. Recommended:"
    if found.searched:
        return f"{ran}. No safe change that was tried saves {LEAST_GAIN:.0%} overall."
    return f"{ran}. No change is recommended."


def _verdict(proof: Proof) -> str:
    overall = f"overall cost {_share(proof.before.overall, proof.after.overall)}"
    if proof.identical is False:
        return "not recommended, since it ALTERS what the program gets"
    but = "but" if proof.after.overall < proof.before.overall else "and"
    if proof.risks:
        return f"{overall}, {but} not recommended, since it could break what was not recorded"
    if proof.identical is None:
        return f"{overall}, {but} not recommended, since some answers could not be checked"
    answers = "the answers that could be checked" if proof.unchecked else "every answer"
    if proof.recommended:
        return f"{overall}, with {answers} and the final contents the same" + (
            ", but for the order of some rows" if proof.reordered else ""
        )
    return f"{overall}, so not recommended: a change has to save {LEAST_GAIN:.0%}"


def _as_tried(proof: Proof) -> str:
    return proof.sql.strip() if _is_plain(proof) else _written_out(proof)


def _section(title: str, proof: Proof, sql: str) -> Section:
    lists = {
        "Altered": [Item(Name(name)) for name in proof.altered],
        _REORDERED: [Item(Name(name)) for name in proof.reordered],
        "Not checked": [Item(Name(name)) for name in proof.unchecked],
        "Statements that moved": [_moved(each) for each in proof.statements],
    }
    pages = proof.build.pages_touched or proof.build.page_reads
    once = f"{show(proof.build.vm_steps)} VM steps" + (f" and {show(pages)} pages" if pages else "")
    notes = [f"Making it took {once}, which are in neither total."] if proof.build.vm_steps else []
    listed = (_cut(heading, items) for heading, items in lists.items())
    blocks = [Code(sql, "sql"), _totals(proof), *listed, Paragraph(*proof.risks, *notes)]
    return Section(f"{title}: {_verdict(proof)}", blocks)


def _totals(proof: Proof) -> Table:
    lines = [
        [label(name), show(old, unit_of(name)), show(new, unit_of(name)), _share(old, new)]
        for name, old, new in _prices(proof)
    ]
    return Table(["Whole recording", "Before", "After", "Change"], lines, numbers=(1, 2, 3))


def _moved(moved: Moved) -> Item:
    calls = counted(moved.before.statements, "call") if moved.before.statements else ""
    details = [" from ".join(filter(None, (calls, moved.caller)))] if calls else []
    for name in _priced(moved.before):
        if (old := getattr(moved.before, name)) != (new := getattr(moved.after, name)):
            details.append(f"{label(name)} {show_change(old, new, unit_of(name))}")
    if moved.plan_before != moved.plan_after:
        details.append(f"plan before: {'; '.join(moved.plan_before)}")
        details.append(f"plan after: {'; '.join(moved.plan_after)}")
    return Item(Name(moved.statement), details)


def _cut(title: str, items: list[Item]) -> Bullets:
    more = f" (the first {_MOST_LISTED} of {len(items):,}; the JSON has them all)"
    return Bullets(items[:_MOST_LISTED], title + more if len(items) > _MOST_LISTED else title)


def _bar_name(proof: Proof, text: str) -> str:
    lines = fill(printable(" ".join(text.split())), _LABEL_WIDTH, max_lines=_LABEL_LINES)
    if proof.recommended:
        return lines
    return f"{lines}\n({'ALTERS ANSWERS' if proof.identical is False else 'not recommended'})"
