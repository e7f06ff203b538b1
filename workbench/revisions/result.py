"""What `diff` found: a verdict in a sentence, the changes worst first, and what did not run."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from workbench.base.errors import InputError
from workbench.base.files import read_json
from workbench.base.text import counted, show_change, some
from workbench.base.validation import format_version, rebuilt
from workbench.display.blocks import Block, Bullets, Footnote, Item, Paragraph, as_markdown
from workbench.display.charts import Charts, before_and_after
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Strong, Text
from workbench.results.row import TESTS, Setting, describe, is_size
from workbench.results.table import Results
from workbench.results.verdict import MOST_CHARTS, comment
from workbench.revisions.changed_lines import Reach

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CHANGES, _MOST_FILES, _MOST_NAMED = 12, 8, 4
_OTHER_ANSWER = "different answer"


@dataclass(frozen=True)
class CostChange:
    direction: Literal["regression", "improvement"]
    study: str
    params: dict[str, Setting]
    metric: str
    before: int | float
    after: int | float
    cause: str | None
    caller: str | None  # the line to look at
    stack: list[str]
    accepted: bool
    unit: str
    text: str  # the change in words, which may be one of growth
    cause_moved: str

    @property
    def is_a_rise(self) -> bool:
        return self.direction == "regression"

    @property
    def share(self) -> float:
        return abs(self.after - self.before) / (min(self.before, self.after) + 1)

    @property
    def place(self) -> str:
        params = dict(self.params)
        name = params.pop("test", TESTS) if self.study == TESTS else self.study
        return f"{name} ({describe(params)})" if params else str(name)


@dataclass(frozen=True)
class Problem:
    """Something that could not be compared, or an answer that differs."""

    kind: str
    study: str
    metric: str
    text: str
    where: str


@dataclass(frozen=True)
class Growing:
    text: str
    share: str
    cause: str


@dataclass(frozen=True, repr=False)
class Diff(Displayed):
    """True unless something got dearer, or could not be checked."""

    page_title = "What the change cost"

    format: Annotated[int, format_version(1)]
    changes: list[CostChange]  # worst first
    reach: Reach | None
    why_no_reach: str
    ran_only_in_new_tests: int  # changed lines, whose cost has nothing to be compared with
    only_edit: str  # that ran, if there is just one
    problems: list[Problem]
    growing: list[Growing]
    remarks: list[str]
    names: tuple[str, str]
    must_exercise: bool
    of_scenarios: bool

    @classmethod
    def load(cls, path: str | Path) -> "Diff":
        return rebuilt(Diff, read_json(Path(path)), Path(path))

    @property
    def regressions(self) -> list[CostChange]:
        return [each for each in self.changes if each.is_a_rise and not each.accepted]

    @property
    def verdict(self) -> str:
        if self.regressions:
            return "failed"
        if any(each.kind != _OTHER_ANSWER for each in self.problems):
            return "not checked"
        return "not exercised" if self.reach and not self.reach.is_exercised else "passed"

    def __bool__(self) -> bool:
        if self.must_exercise:
            return self.verdict == "passed" and self.reach is not None
        return self.verdict in ("passed", "not exercised")

    @property
    def headline(self) -> str:
        dearer = len(_by_cause(self.regressions))
        cheaper = len(_by_cause([each for each in self.changes if not each.is_a_rise]))
        accepted = len(_by_cause([each for each in self.changes if each.accepted]))
        counts = {"regression": dearer, "accepted regression": accepted, "improvement": cheaper}
        costs = (
            ", ".join(counted(n, noun) for noun, n in counts.items() if n) or "no change in cost"
        )
        outcome = self.verdict.capitalize()
        if self.verdict == "passed" and self.problems:
            outcome = "No dearer, but the client received other text"
        elif self.verdict == "passed" and not self._is_mostly_compared:
            outcome = "No dearer"
        return f"{outcome}: {costs} from {self.names[0]} to {self.names[1]}, and {self._ran()}."

    def blocks(self) -> list[Block]:
        groups = _by_cause(self.changes)
        is_news = self.only_edit and groups and groups[0][0].caller != self.only_edit
        left_out = len(groups) - _MOST_CHANGES
        growing: list[Text] = [
            (f"{e.text}. ", e.share, e.cause and Name(e.cause)) for e in self.growing
        ]
        return [
            Paragraph(Strong(self.headline)),
            Bullets([*map(_problem, self.problems[:_MOST_CHANGES])]),
            *(Bullets([_item(group)]) for group in groups[:_MOST_CHANGES]),
            Paragraph(f"{left_out:,} smaller ones are only in the JSON." if left_out > 0 else ""),
            Paragraph(("The only edit that ran is at ", Name(self.only_edit)) if is_news else ""),
            Bullets(growing, title="What still grows"),
            *self._not_run(),
            Footnote(*self.remarks),
        ]

    def page_blocks(self) -> list[Block]:
        charts = [
            before_and_after(f"{e.metric} of {e.place}", e.before, e.after, e.unit)
            for e in map(_plainest, _by_cause(self.changes)[:MOST_CHARTS])
        ]
        headline, *rest = self.blocks()
        return [headline, Charts(charts, ""), *rest]

    def to_markdown(self) -> str:
        return comment(as_markdown([block]) for block in self.blocks())

    def to_json(self) -> str:
        passed = self.verdict == "passed" and bool(self)
        said = {"format": 1, "passed": passed, "verdict": self.verdict, "summary": self.headline}
        stored = {each.name: getattr(self, each.name) for each in fields(Diff)}
        return json.dumps(said | stored, default=asdict)

    def _ran(self) -> str:
        if self.reach is None:
            return f"which of the changed lines ran was not seen, since {self.why_no_reach}"
        if not self.reach.changed_lines:
            return "no line of Python or JavaScript changed, outside the tests"
        ran = f"{self.reach.ran:,} of {counted(self.reach.changed_lines, 'changed line')} ran"
        alone = self.ran_only_in_new_tests
        return f"{ran}, {alone:,} of them only in new tests, with no baseline" if alone else ran

    @property
    def _is_mostly_compared(self) -> bool:
        if self.reach is None:
            return False
        return replace(self.reach, ran=self.reach.ran - self.ran_only_in_new_tests).is_exercised

    def _not_run(self) -> Iterator[Block]:
        if not (self.reach and self.reach.not_run):
            return
        files = sorted(self.reach.not_run, key=lambda each: -len(each.lines))
        lines: list[Text] = [(Name(e.file), f": {_ranges(e.lines)}") for e in files[:_MOST_FILES]]
        if len(files) > _MOST_FILES:
            lines.append(f"and {counted(len(files) - _MOST_FILES, 'more file')}")
        yield Bullets(lines, title="Changed lines that did not run")
        if not self.reach.is_exercised:
            advice = "Add a test or a scenario that runs those lines, or give another command."
            if self.of_scenarios:
                advice = "Write a scenario that plays it, as docs/real-server.md shows, and pass "
                advice += "it as `--scenario module:name`."
            said = "The change was not exercised: too little of it ran, so its cost is unknown."
            yield Paragraph(f"{said} {advice}")


@dataclass(frozen=True, repr=False)
class MeasuredDiff(Diff):
    """One that was just measured also has both sides' results."""

    base: Results
    new: Results
    tables: Sequence[str]  # a subject's own, in Markdown

    def plot(self) -> "Axes":
        """The worst change's metric on both sides, at every size that was measured."""
        if not self.changes:
            raise InputError("no cost changed, so there is nothing to draw")
        worst = self.changes[0]
        held = {name: value for name, value in worst.params.items() if not is_size(value)}
        rows = [
            replace(row, variant=name)
            for name, side in zip(("before", "after"), (self.base, self.new), strict=True)
            for row in side.where(study=worst.study, metric=worst.metric).rows
            if row.params.keys() == worst.params.keys() and held.items() <= row.params.items()
        ]
        about = self.new.environment | {"revision": " to ".join(self.names)}
        return Results(tuple(rows), about).plot(worst.metric)

    def to_markdown(self) -> str:
        return comment([*(as_markdown([block]) for block in self.blocks()), *self.tables])


def _by_cause(changes: Sequence[CostChange]) -> list[list[CostChange]]:
    """One fault shows in several metrics, and at many points."""
    groups: defaultdict[tuple[object, ...], list[CostChange]] = defaultdict(list)
    for each in changes:
        groups[each.direction, each.accepted, each.cause or each.metric].append(each)
    return list(groups.values())


def _plainest(group: Sequence[CostChange]) -> CostChange:
    """A count of statements says more than the worst change, if it moved much at that place."""
    worst = group[0]
    counts = (each for each in group if each.place == worst.place and each.metric == "statements")
    return next((each for each in counts if each.share >= worst.share / 10), worst)


def _item(group: Sequence[CostChange]) -> Item:
    first = _plainest(group)
    alike = [each for each in group if each.place == first.place]
    details: list[Text | Item] = []
    if first.cause:
        details.append((f"cause: {first.cause_moved}  ", Name(first.cause)))
    if first.caller and first.caller != first.cause:
        path = (" (", Name(" < ".join(first.stack)), ")") if len(first.stack) > 1 else ()
        details.append(("at ", Name(first.caller), *path))
    details += [
        f"{each.metric}: {show_change(each.before, each.after, each.unit)}"
        for each in alike
        if each is not first
    ]
    if others := list(dict.fromkeys(each.place for each in group if each.place != first.place)):
        details.append(("also at ", Name(some(others, _MOST_NAMED))))
    kind = "ACCEPTED" if first.accepted else first.direction.upper()
    return Item((Strong(kind), "  ", Name(first.place), f"  {first.metric}: {first.text}"), details)


def _problem(problem: Problem) -> Item:
    what = " ".join(filter(None, (problem.study, problem.metric)))
    said = f"  {what}: {problem.text}" if what else f"  {problem.text}"
    return Item((Strong(problem.kind.upper()), said), [problem.where] if problem.where else [])


def _ranges(lines: Sequence[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(lines), lambda e: e[1] - e[0]))
    return some([f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs], 10)
