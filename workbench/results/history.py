"""A folder of results, one for each revision, and where a metric stepped between them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Self

from workbench.base.errors import InputError, needs_the_full_package
from workbench.base.text import counted
from workbench.display.blocks import Block, Bullets, Failure, Fold, Heading, Item, Paragraph
from workbench.display.charts import INK, Chart, Charts, format_axis, themed
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Strong
from workbench.results.change import Change, errors_of
from workbench.results.comparison import compare
from workbench.results.environment import NO_REVISION
from workbench.results.headlines import listed, sentence, short
from workbench.results.presentation import label_of, looks_of
from workbench.results.row import Row, Setting, describe, distinct
from workbench.results.table import Results
from workbench.results.verdict import MOVES, NOUNS, Verdict, grouped, where

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_DOUBTS = ("different answer", "unseen")
_MOST_TICKS, _MOST_STEPS, _LONGEST_TICK = 16, 10, 14
_HOW_TO_READ = (
    "Oldest first. A ring marks a step, by the rules of “workbench compare”. Each variant is drawn "
    "at the point that stepped most, or else at its costliest."
)


@dataclass(frozen=True, repr=False)
class History(Displayed):
    page_title = "Costs by revision"

    revisions: Sequence[str]
    runs: Sequence[Results]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Every JSON file below a folder: by commit time if all have one, and else by name."""
        paths = sorted(Path(folder).rglob("*.json"), key=_in_natural_order)
        runs = {path: Results.load(path) for path in paths}
        if not runs:
            raise InputError(f"{folder}: not a folder of .json results")
        times = {path: _committed(run) for path, run in runs.items()}
        order = sorted(runs, key=times.__getitem__) if all(times.values()) else list(runs)
        names = [_revision(runs[path]) or _file_name(path, Path(folder)) for path in order]
        return cls(names, [runs[path] for path in order])

    @cached_property
    def steps(self) -> list[tuple[int, Change]]:
        """Each change since the last run that had the same point, with the index of its run."""
        return [each for each in self._changes if each[1].kind in MOVES and not each[1].along]

    @cached_property
    def doubts(self) -> list[tuple[int, Change]]:
        """Failed points, changed answers and missing rows, beside which a fall may be no gain."""
        errors = [(index, each) for index, run in enumerate(self.runs) for each in errors_of(run)]
        doubts = [each for each in self._changes if each[1].kind in _DOUBTS]
        return sorted([*errors, *doubts, *self._missing()], key=lambda each: each[0])

    def _missing(self) -> Iterator[tuple[int, Change]]:
        """Against the last run of the same kind, since a folder may hold several for a revision."""
        kinds = [{(row.study, row.metric) for row in run.rows} for run in self.runs]
        for index, run in enumerate(self.runs):
            alike = [n for n in range(index) if kinds[n] & (kinds[index] or kinds[n])]
            if not alike:
                continue
            try:
                changes = compare(self.runs[alike[-1]], run).changes
            except InputError:  # no point is the same
                rows = self.runs[alike[-1]].rows
                changes = [Change("missing", row, f"was {row.shown}") for row in rows]
            yield from ((index, change) for change in changes if change.kind == "missing")

    @cached_property
    def _changes(self) -> list[tuple[int, Change]]:
        steps: list[tuple[int, Change]] = []
        last_seen: dict[object, int] = {}
        for index, run in enumerate(self.runs):
            # A point that is new may be an old one with another parameter, as `compare` allows.
            since = {row.key: last_seen.get(row.key, index - 1) for row in run.rows}
            for earlier in sorted(set(since.values()) - {-1}):
                rows = tuple(row for row in run.rows if since[row.key] == earlier)
                with suppress(InputError):  # they measured different things
                    steps += [
                        (index, change)
                        for change in compare(self.runs[earlier], replace(run, rows=rows)).changes
                    ]
            last_seen |= {row.key: index for row in run.rows if row.value is not None}
        return steps

    @needs_the_full_package("a chart")
    def plot(self, metric: str, *, ax: "Axes | None" = None, **wanted: Setting) -> "Axes":
        rows = [row for run in self.runs for row in run.where(metric=metric, **wanted).rows]
        if len({row.study for row in rows if row.value is not None}) != 1:
            raise InputError(f"expected one study with {metric}; choose it with study=...")
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
        with themed():
            ax.set_title(_draw(self, rows, ax))
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax

    def blocks(self) -> Iterator[Block]:
        yield from self._opening()
        yield Bullets(list(self._ranked()))

    def page_blocks(self) -> Iterator[Block]:
        yield from self._opening()
        steps = list(self._ranked())
        yield Bullets(steps[:_MOST_STEPS])
        yield Fold(f"{len(steps) - _MOST_STEPS:,} more", [Bullets(steps[_MOST_STEPS:])])
        by_metric: dict[tuple[str, str], list[Row]] = {
            (change.row.study, change.row.metric): []
            for _, own in self._worst_first
            for change in own
        }
        stepped = len(by_metric)
        for row in (row for run in self.runs for row in run.rows if row.value is not None):
            by_metric.setdefault((row.study, row.metric), []).append(row)
        charts = [
            Chart(partial(_draw_narrow, self, rows), 3 + 0.2 * len(distinct(rows, "variant")))
            for rows in by_metric.values()
        ]
        for title, own in (("What stepped", charts[:stepped]), ("What did not", charts[stepped:])):
            yield from (Heading(title), Charts(own, _HOW_TO_READ)) if own else ()

    def _opening(self) -> Iterator[Block]:
        kinds = Counter(own[0].kind for _, own in self._worst_first)
        tally = listed([counted(n, NOUNS.get(kind, kind)) for kind, n in kinds.items()])
        counts = f"{counted(len(self.runs), 'run')}, {counted(kinds.total(), 'step')}"
        yield Paragraph(Strong(f"{counts}: {tally}, worst first." if tally else f"{counts}."))
        yield from self._unchecked()

    def _unchecked(self) -> Iterator[Block]:
        for index, own in groupby(self.doubts, key=lambda each: each[0]):
            for change, others in grouped([change for _, change in own]):
                kind = "Not checked, missing" if change.kind == "missing" else change.kind
                what = f"{change.row.study} {change.row.variant} {change.row.metric}"
                text = f" {kind}: {what} {change.text} (at {where(change, others)})"
                yield Failure((Name(self.revisions[index]), text))

    @cached_property
    def _worst_first(self) -> list[tuple[int, list[Change]]]:
        """A run's index, and its changes with one cause: a fault shows in several metrics."""

        def rank(change: Change) -> tuple[int, bool, float]:
            return MOVES.index(change.kind), change.row.kind != "exact", -change.weight

        groups: dict[tuple[int, str, str, str], list[Change]] = {}
        for index, change in sorted(self.steps, key=lambda each: rank(each[1])):
            cause = change.causes[0][0] if change.causes else change.row.metric
            groups.setdefault((index, change.kind, change.row.series, cause), []).append(change)
        return [(key[0], changes) for key, changes in groups.items()]

    def _ranked(self) -> Iterator[Item]:
        for index, (worst, *others) in self._worst_first:
            metrics = dict.fromkeys(
                e.row.metric for e in others if e.row.metric != worst.row.metric
            )
            yield Verdict("", (), (), callers=self.runs[index].callers).brief(
                worst,
                lead=(Name(self.revisions[index]), " "),
                also=f"also in {listed(list(metrics))}" if metrics else "",
            )


def _draw_narrow(history: History, rows: Sequence[Row], ax: "Axes") -> str:
    title = _draw(history, rows, ax)
    lines, names = ax.get_legend_handles_labels()
    names = [short(name.strip().replace("\n", ", ").rstrip(", "), 42) for name in names]
    ax.legend(lines, names, loc="lower left", bbox_to_anchor=(-0.2, 1), frameon=False)
    return title


def _draw(history: History, rows: Sequence[Row], ax: "Axes") -> str:
    """Gives its title. A variant is drawn where it stepped most, or else at its costliest."""
    weights: dict[object, float] = {}
    for _, change in history.steps:
        weights[change.row.key] = max(change.weight, weights.get(change.row.key, 0))
    ranked = sorted(rows, key=lambda row: (weights.get(row.key, 0), row.value or 0))
    shown, stepped = {row.variant: row for row in ranked}, set()
    looks, most_runs = looks_of(rows), 0
    for variant, chosen in shown.items():
        found = ({row.key: row.value for row in run.rows}.get(chosen.key) for run in history.runs)
        values = {index: value for index, value in enumerate(found) if value is not None}
        look, most_runs = looks[variant], max(most_runs, len(values))
        name = f"{short(variant)}\n{short(describe(chosen.params), 60)}"
        ax.plot(
            list(values),
            list(values.values()),
            marker=look.marker,
            color=look.color,
            drawstyle="steps-post",
            label=f" {name}",
        )
        for index in (index for index, change in history.steps if change.row.key == chosen.key):
            stepped.add(index)
            ax.plot(index, values[index], "o", ms=14, mfc="none", color=INK, clip_on=False)
    revisions = list(map(short, history.revisions))
    finding = "steady" if most_runs > 1 else "measured once"
    if stepped:
        finding = f"stepped at {listed([revisions[i] for i in sorted(stepped)][:4])}"
    drawn = {row.key for row in shown.values()}
    gaps = sorted({index for index, change in history.doubts if change.row.key in drawn})
    if gaps:
        finding += f"; not checked at {listed([revisions[i] for i in gaps[:2]])}"
    gap, ticks = len(revisions) / _MOST_TICKS, list[int]()
    for index in (*sorted(stepped), *range(len(revisions))):
        ticks += [index] if all(abs(index - other) >= gap for other in ticks) else []
    ends = [e if len(e) <= _LONGEST_TICK else f"…{e[1 - _LONGEST_TICK :]}" for e in revisions]
    ax.set_xticks(ticks, [ends[i] for i in ticks], rotation=90, parse_math=False)
    ax.set(ylim=(0, ax.dataLim.ymax * 1.15 or 1), ylabel=short(label_of(rows[0])))
    format_axis(ax.yaxis, rows[0].unit)
    ax.spines[["top", "right"]].set_visible(False)
    return f"{sentence(short(label_of(rows[0])))} of {short(rows[0].study)}: {finding}"


def _in_natural_order(path: Path) -> list[tuple[str, int]]:
    """So that `build-2` comes before `build-10`."""
    parts = re.findall(r"(\D*)(\d*)", path.with_suffix("").as_posix())
    return [(text, int(digits or -1)) for text, digits in parts]


def _revision(run: Results) -> str:
    """Outside Git a run has only the workbench's own version, which tells no two apart."""
    revision = run.environment.get("revision", "")
    is_stand_in = re.fullmatch(r"v\d+\.\d+\.\w+", revision)
    return "" if revision in NO_REVISION or (is_stand_in and not _committed(run)) else revision[:13]


def _file_name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()


def _committed(run: Results) -> float:
    try:
        return datetime.fromisoformat(run.environment.get("committed_at", "")).timestamp()
    except (ValueError, OverflowError):
        return 0
