"""What one call of `tune` found, and what it has to say about that."""

from dataclasses import dataclass, field, replace

from workbench.base.text import counted, printable, show, show_change
from workbench.results.metrics import label, unit_of
from workbench.tuning.costs import LEAST_GAIN, Totals
from workbench.tuning.masking import FLAG
from workbench.tuning.replays import Moved, NotReplayed, Proof
from workbench.tuning.sqltext import without_comments

# What one call of `tune` found.


@dataclass(frozen=True)
class PricedIndex:
    """An index that is no part of the advice, and what the recording costs with and without it."""

    index: str  # its name; or its keys, if it does not exist
    table: str
    present: Totals
    absent: Totals
    risks: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Findings:
    searched: bool
    unchanged: Totals
    changes: tuple[Proof, ...]  # best first, and each made alone
    together: Proof | None  # the advice as a whole, if it has several lines
    not_replayed: tuple[NotReplayed, ...]
    remarks: tuple[str, ...]
    unread: tuple[PricedIndex, ...]  # written, and not read in this recording
    unsafe: tuple[PricedIndex, ...]  # which would pay, but could make later writes fail

    @property
    def advice(self) -> list[Proof]:
        """A search also keeps a line that pays only beside the others."""
        good = [
            each for each in self.changes if each.recommended or (self.searched and not each.risks)
        ]
        whole = self.together
        pays = whole and whole.recommended and (self.searched or whole.after.beats(good[0].after))
        return good if pays else good[:1]


# What `tune` has to say, once, for the terminal, Markdown and notebooks to lay out.

PRICED = ("vm_steps", "pages_touched", "wal_bytes", "file_bytes")
_MOST_LISTED = 8
_REORDERED = "The same rows in another order, which the query leaves open: ties, or no ORDER BY"
_UNREAD = "Indexes that are written, and not read in this recording"
_UNREAD_IS_NOT_UNNEEDED = (
    "This is no advice to drop them: code that was not recorded may depend on them."
)


@dataclass(frozen=True)
class Item:
    name: str  # a statement or a table
    details: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    title: str
    sql: str = ""
    table: list[list[str]] = field(default_factory=list)  # the first line is its header
    lists: dict[str, list[Item]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def outline(found: Findings) -> list[Section]:
    sections = [Section(_headline(found), pasteable(found))]
    if found.together:
        sections.append(replace(_section("Together", found.together), sql=""))
    if not (found.searched and found.together):  # whose lines have their prices above
        title = "Alone" if len(found.changes) > 1 else "Measured"
        sections += [_section(title, proof) for proof in found.changes]
    if found.unsafe:
        items = [_unsafe(each) for each in found.unsafe]
        lists = _cut({"These would pay, but can make later writes fail": items})
        sections.append(Section("Not recommended", lists=lists))
    if found.unread:
        lists = _cut({"What each one costs": [_unread(each) for each in found.unread]})
        sections.append(Section(_UNREAD, lists=lists, notes=[_UNREAD_IS_NOT_UNNEEDED]))
    if inexact := found.not_replayed:
        calls = counted(sum(each.calls for each in inexact), "call")
        items = [Item(e.statement, [f"{counted(e.calls, 'call')}: {e.reason}"]) for e in inexact]
        heading = f"{counted(len(inexact), 'statement')}, {calls}"
        sections.append(Section("Not replayed as it ran", lists=_cut({heading: items})))
    return [*sections, Section("Limits", notes=list(found.remarks))]


def pasteable(found: Findings) -> str:
    """The advice, with each line's price above it."""
    return "\n".join(
        f"-- {_price(each.before, each.after)}{_reordering(each)}\n{_written_out(each)}"
        for each in found.advice
    )


def _written_out(proof: Proof) -> str:
    """Only what is whole, and meant for the database, is left so that it would run."""
    lines = [f"Values are hidden; {FLAG} prints them."] if proof.hides_values else []
    if proof.replaces is not None:
        old, new = proof.replaces.strip(), proof.sql.strip()
        lines.append(f"In the program, replace {old}\nwith {new or 'nothing'}")
    elif lines:
        lines.append(_ended(proof.sql))
    return "\n".join(f"-- {line}" for line in "\n".join(lines).splitlines()) or _ended(proof.sql)


def prices(proof: Proof) -> list[tuple[str, int, int]]:
    """Each metric, before and after."""
    return [(name, getattr(proof.before, name), getattr(proof.after, name)) for name in PRICED]


def _ended(sql: str) -> str:
    return f"{without_comments(sql)};"


def _price(before: Totals, after: Totals) -> str:
    shares = (_share(getattr(before, name), getattr(after, name)) for name in PRICED)
    return ", ".join(f"{label(name)} {share}" for name, share in zip(PRICED, shares, strict=True))


def _unread(each: PricedIndex) -> Item:
    return Item(
        f"{each.index} on {each.table}", [f"without it: {_price(each.present, each.absent)}"]
    )


def _unsafe(each: PricedIndex) -> Item:
    price = f"with it: {_price(each.absent, each.present)}"
    return Item(f"an index on {each.table}({each.index})", [price, *each.risks])


def _reordering(proof: Proof) -> str:
    statements = counted(len(proof.reordered), "statement")
    return f"; rows come in another order from {statements}" if proof.reordered else ""


def _share(before: int, after: int) -> str:
    if before == after:
        return "unchanged"
    shows_as_a_share = before and abs(after / before - 1) >= 0.0005
    text = f"{after / before - 1:+,.1%}" if shows_as_a_share else f"{after - before:+,}"
    return text.replace("-", "−")


def _headline(found: Findings) -> str:
    ran = f"Replayed {counted(found.unchanged.statements, 'statement')}"
    if found.advice:
        return f"{ran}. Recommended:"
    if found.searched:
        return f"{ran}. No safe change that was tried saves {LEAST_GAIN:.0%} overall."
    return f"{ran}. No change is recommended."


def _verdict(proof: Proof) -> str:
    overall = f"overall cost {_share(proof.before.overall, proof.after.overall)}"
    if proof.identical is False:
        return "not recommended, since it ALTERS what the program gets"
    if proof.risks:
        return f"{overall}, but not recommended, since it could break what was not recorded"
    if proof.identical is None:
        return f"{overall}, but not recommended, since some answers could not be checked"
    answers = "the answers that could be checked" if proof.unchecked else "every answer"
    if proof.recommended:
        return f"{overall}, with {answers} and the final contents the same" + (
            ", but for the order of some rows" if proof.reordered else ""
        )
    return f"{overall}, so not recommended: a change has to save {LEAST_GAIN:.0%}"


def _section(title: str, proof: Proof) -> Section:
    lists = {
        "Altered": [Item(name) for name in proof.altered],
        _REORDERED: [Item(name) for name in proof.reordered],
        "Not checked": [Item(name) for name in proof.unchecked],
        "Statements that moved": [_moved(each) for each in proof.statements],
    }
    once = f"{show(proof.build.vm_steps)} VM steps and {show(proof.build.pages_touched)} pages"
    notes = [f"Making it took {once}, which are in neither total."] if proof.build.vm_steps else []
    title = f"{title}: {_verdict(proof)}"
    is_plain = proof.replaces is None and not proof.hides_values
    sql = proof.sql.strip() if is_plain else _written_out(proof)
    return Section(title, sql, _totals(proof), _cut(lists), [*proof.risks, *notes])


def _totals(proof: Proof) -> list[list[str]]:
    lines = [
        [label(name), show(old, unit_of(name)), show(new, unit_of(name)), _share(old, new)]
        for name, old, new in prices(proof)
    ]
    return [["Whole recording", "Before", "After", "Change"], *lines]


def _moved(moved: Moved) -> Item:
    calls = counted(moved.before.statements, "call") if moved.before.statements else ""
    details = [" from ".join(filter(None, (calls, moved.caller)))] if calls else []
    for name in PRICED[:-1]:
        if (old := getattr(moved.before, name)) != (new := getattr(moved.after, name)):
            details.append(f"{label(name)} {show_change(old, new, unit_of(name))}")
    if moved.plan_before != moved.plan_after:
        details.append(f"plan before: {'; '.join(moved.plan_before)}")
        details.append(f"plan after: {'; '.join(moved.plan_after)}")
    return Item(printable(moved.statement), details)


def _cut(lists: dict[str, list[Item]]) -> dict[str, list[Item]]:
    def heading(text: str, items: list[Item]) -> str:
        more = f" (the first {_MOST_LISTED} of {len(items):,}; the JSON has them all)"
        return text + more if len(items) > _MOST_LISTED else text

    return {heading(text, items): items[:_MOST_LISTED] for text, items in lists.items() if items}
