"""A folder of results, one for each revision, and where a metric stepped between them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from workbench.base.errors import InputError, needs_the_full_package
from workbench.base.text import counted, some
from workbench.display.blocks import (
    Block,
    Bullets,
    Failure,
    Fold,
    Heading,
    Item,
    Paragraph,
    Table,
    first_few,
)
from workbench.display.charts import INK, Chart, Charts, format_axis, themed
from workbench.display.displayed import Displayed
from workbench.display.text import Name, Strong
from workbench.results.change import Change, ChangeKind, errors_of
from workbench.results.comparison import compare
from workbench.results.environment import own_revision
from workbench.results.headlines import listed, sentence, short, value_of
from workbench.results.presentation import label_of, looks_of
from workbench.results.row import Row, Setting, describe, distinct
from workbench.results.table import Results
from workbench.results.verdict import MOVES, NOUNS, Verdict, grouped, where

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_DOUBTS = ("different answer", "unseen")
_MOST_TICKS, _MOST_STEPS, _MOST_CHARTS, _MOST_NAMED, _LONGEST_TICK = 16, 10, 12, 3, 14
_MOST_IN_A_TITLE = 4
_WHY_IT_MATTERS = {
    "error": "Not checked where it failed.",
    "different answer": "The result changed there, so a cost may have moved with it.",
}
_OF_FILE = ": "  # between a revision and one of its several files
_HOW_TO_READ = (
    "Oldest first. A ring marks a step, by the rules of “workbench compare”, and a band a drift. "
    "Each variant is drawn at the point that moved most, or else at its costliest."
)
_DRIFT = cast(ChangeKind, "drift")  # which no comparison of two runs can find
_WHAT_A_DRIFT_IS = "A drift is a series of rises, each within its tolerance, that add up to more."
_KINDS = (_DRIFT, *MOVES)


class _Move(NamedTuple):
    runs: tuple[int, ...]  # the index of a step's run, or those of a drift's two ends
    change: Change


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
            fault = "holds no" if Path(folder).is_dir() else "not a folder of"
            raise InputError(f"{folder}: {fault} .json results")
        times = {path: _committed(run) for path, run in runs.items()}
        order = sorted(runs, key=times.__getitem__) if all(times.values()) else list(runs)
        revisions = [own_revision(runs[path].environment)[:13] for path in order]
        names = [
            each if each and revisions.count(each) == 1 else _file_name(path, Path(folder), each)
            for path, each in zip(order, revisions, strict=True)
        ]
        return cls(names, [runs[path] for path in order])

    @cached_property
    def _measured(self) -> list[Results]:
        """The runs without their failed points, which `doubts` reports."""
        return [replace(run.without_failed(), notes=()) for run in self.runs]

    @cached_property
    def _failed(self) -> list[set[tuple[str, str, str]]]:
        return [
            {row.point for row in run.rows} - {row.point for row in measured.rows}
            for run, measured in zip(self.runs, self._measured, strict=True)
        ]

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
        kinds = [{(row.study, row.metric) for row in run.rows} for run in self._measured]
        for index, run in enumerate(self._measured):
            own = {(row.study, row.metric) for row in self.runs[index].rows}
            alike = [n for n in range(index) if kinds[n] & (own or kinds[n])]
            if not alike:
                continue
            try:
                changes = compare(self._measured[alike[-1]], run).changes
            except InputError:  # no point is the same
                rows = self._measured[alike[-1]].rows
                changes = [Change("missing", row, f"was {row.shown}") for row in rows]
            for change in changes:
                if change.kind == "missing" and change.row.point not in self._failed[index]:
                    yield index, change

    @cached_property
    def _changes(self) -> list[tuple[int, Change]]:
        steps: list[tuple[int, Change]] = []
        last_seen: dict[object, int] = {}
        for index, run in enumerate(self._measured):
            # A point that is new may be an old one with another parameter, as `compare` allows.
            since = {row.key: last_seen.get(row.key, index - 1) for row in run.rows}
            for earlier in sorted(set(since.values()) - {-1}):
                rows = (row for row in run.rows if since[row.key] == earlier)
                steps += [(index, change) for change in self._compared(earlier, index, rows)]
            last_seen |= {row.key: index for row in run.rows if row.value is not None}
        return steps

    def _compared(self, earlier: int, later: int, rows: Iterable[Row]) -> Sequence[Change]:
        new = replace(self._measured[later], rows=tuple(rows))
        with suppress(InputError):  # they measured different things
            return compare(self._measured[earlier], new).changes
        return []

    @cached_property
    def _drifts(self) -> list[_Move]:
        """For each row, the worst run that fails against its first run, or its last step."""
        added = (each for each in self._changes if each[1].kind == "added")
        restarts = {(index, change.row.key) for index, change in (*self.steps, *added)}
        starts: dict[object, tuple[int, float | None]] = {}
        worst: dict[object, _Move] = {}
        for index, run in enumerate(self._measured):
            moved: dict[int, set[tuple[str, ...]]] = {}
            for row in (row for row in run.rows if row.value is not None and row.kind != "time"):
                if row.key not in starts or (index, row.key) in restarts:
                    starts[row.key] = index, row.value
                start, value = starts[row.key]
                if row.value != value:
                    moved.setdefault(start, set()).add(row.key)
            for start, keys in moved.items():
                # Whole points, since a row's allowance depends on the statements beside it.
                points = {key[:3] for key in keys}
                for each in self._compared(
                    start, index, (r for r in run.rows if r.point in points)
                ):
                    if each.kind == "regression" and not each.along and each.row.key in keys:
                        so_far = worst.get((start, each.row.key))
                        if not so_far or each.amount > so_far.change.amount:
                            drift = replace(each, kind=_DRIFT)
                            worst[start, each.row.key] = _Move((start, index), drift)
        return list(worst.values())

    @cached_property
    def _moves(self) -> list[_Move]:
        """Steps, worse shapes and drifts, largest first. Timings are noisier, and come last."""

        def rank(move: _Move) -> tuple[bool, float, int]:
            change = move.change
            return change.row.kind == "time", -change.weight, _KINDS.index(change.kind)

        steps = (_Move((index,), each) for index, each in self._changes if each.kind in MOVES)
        return sorted([*steps, *self._drifts], key=rank)

    @needs_the_full_package("a chart")
    def plot(self, metric: str, *, ax: "Axes | None" = None, **wanted: Setting) -> "Axes":
        rows = [row for run in self._measured for row in run.where(metric=metric, **wanted).rows]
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
        yield from first_few(list(self._ranked()), _MOST_STEPS)
        by_metric: dict[tuple[str, str], list[Row]] = {}
        for row in (row for run in self._measured for row in run.rows if row.value is not None):
            by_metric.setdefault((row.study, row.metric), []).append(row)
        moved = (move.change.row for own in self._largest_first for move in own)
        stepped = [by_metric.pop(key) for key in dict.fromkeys((e.study, e.metric) for e in moved)]
        charts = [
            Chart(partial(_draw_narrow, self, rows), 3 + 0.2 * len(distinct(rows, "variant")))
            for rows in stepped[:_MOST_CHARTS]
        ]
        if charts:
            share = f"The {len(charts)} of {len(stepped):,} metrics that moved most. "
            yield Heading("What stepped or drifted" if self._drifts else "What stepped")
            yield Charts(charts, (share if stepped[_MOST_CHARTS:] else "") + _HOW_TO_READ)
        if by_metric:
            yield Heading("Metrics with no step")
            yield _first_and_last(by_metric.values())

    def _opening(self) -> Iterator[Block]:
        doubts: dict[tuple[int, str], list[tuple[Change, int]]] = {}
        for index, own in groupby(self.doubts, key=lambda each: each[0]):
            for group in grouped([change for _, change in own]):
                doubts.setdefault((index, group[0].kind), []).append(group)
        kinds = sorted((own[0].change.kind for own in self._largest_first), key=_KINDS.index)
        steps = [kind for kind in kinds if kind != _DRIFT]
        drifts = f"{counted(kinds.count(_DRIFT), _DRIFT)} and " if self._drifts else ""
        counts = f"{counted(len(self.runs), 'run')}, {drifts}{counted(len(steps), 'step')}"
        besides = _tally(change.kind for own in doubts.values() for change, _ in own)
        headline = f"{counts}: {_tally(steps)}, largest first." if steps else f"{counts}."
        yield Paragraph(
            Strong(f"{headline} Also {besides}." if besides else headline),
            _WHAT_A_DRIFT_IS if drifts else "",
        )
        for (index, kind), groups in doubts.items():
            studies = some(list(dict.fromkeys(each.row.study for each, _ in groups)), _MOST_NAMED)
            why = _WHY_IT_MATTERS.get(kind, "Not checked, so a step could hide there.")
            said = f" has {_tally(each.kind for each, _ in groups)}, in {studies}. {why}"
            yield Failure((Name(self.revisions[index]), said))
            details = Bullets([_doubt(*group) for group in groups])
            yield details if kind == "error" or len(groups) == 1 else Fold("Each one", [details])

    @cached_property
    def _largest_first(self) -> list[list[_Move]]:
        """A run's moves with one cause are together: a fault shows in several metrics."""
        groups: dict[tuple[int, str, str, str], list[_Move]] = {}
        for move in self._moves:
            runs, change = move
            cause = change.causes[0][0] if change.causes else change.row.metric
            groups.setdefault((runs[0], change.kind, change.row.series, cause), []).append(move)
        return list(groups.values())

    def _ranked(self) -> Iterator[Item]:
        for own in self._largest_first:
            changes = [move.change for move in own]
            # A step has the figures before and after, so it leads even where a shape changed.
            (worst, _), *others = grouped([each for each in changes if not each.along] or changes)
            runs = next(move.runs for move in own if move.change is worst)
            metrics = [each.row.metric for each, _ in others]
            start = (Name(self.revisions[runs[0]]), " to ") if runs[1:] else ()
            item = Verdict("", (), (), callers=self.runs[runs[-1]].callers).brief(
                worst,
                lead=(*start, Name(self.revisions[runs[-1]]), " "),
                also=f"also in {listed(metrics)}" if metrics else "",
            )
            shapes = [
                f"{each.row.metric}{f' ({each.point})' if each.point else ''} {each.text}"
                for each, _ in grouped(changes)
                if each.along and each is not worst
            ]
            yield replace(item, details=[*shapes, *item.details])


def _few(names: Sequence[str]) -> str:
    rest = names[_MOST_IN_A_TITLE:]
    return listed([*names[:_MOST_IN_A_TITLE], f"{len(rest)} more"] if rest else names)


def _tally(kinds: Iterable[str]) -> str:
    return listed([counted(n, NOUNS.get(kind, kind)) for kind, n in Counter(kinds).items()])


def _doubt(change: Change, others: int) -> str:
    text = change.text.replace("the baseline", "an earlier run")
    what = f"“{change.row.metric}” {text}" if change.row.metric else text
    return f"{change.row.series.strip()}: {what} (at {where(change, others)})"


def _first_and_last(metrics: Iterable[Sequence[Row]]) -> Table:
    """A line for each metric. Moves too small to be steps can add up, and show here."""

    def move(own: Sequence[Row]) -> tuple[bool, bool, float, float]:
        first, last = value_of(own[0]), value_of(own[-1])
        return len(own) > 1, own[0].kind != "time", abs(last - first) / (abs(first) + 1), last

    def furthest(rows: Sequence[Row]) -> list[Row]:
        points: dict[object, list[Row]] = {}
        for row in rows:
            points.setdefault(row.key, []).append(row)
        return max(points.values(), key=move)

    lines = [
        [
            *(first.series, first.metric, describe(first.params), first.shown),
            later[-1].shown if later else "measured once",
        ]
        for first, *later in sorted(map(furthest, metrics), key=move, reverse=True)
    ]
    note = "Each at the point where it moved most between its first run and its last."
    header = ["Study", "Metric", "At", "First", "Last"]
    return Table(header, lines, numbers=(3, 4), note=note, folded_after=_MOST_STEPS)


def _draw_narrow(history: History, rows: Sequence[Row], ax: "Axes") -> str:
    title = _draw(history, rows, ax)
    lines, names = ax.get_legend_handles_labels()
    names = [short(name.strip().replace("\n", ", ").rstrip(", "), 42) for name in names]
    ax.legend(lines, names, loc="lower left", bbox_to_anchor=(-0.2, 1), frameon=False)
    return title


def _draw(history: History, rows: Sequence[Row], ax: "Axes") -> str:
    """Gives its title. A variant is drawn where it moved most, or else at its costliest."""
    weights: dict[object, float] = {}
    for _, change in history._moves:
        weights[change.row.key] = max(change.amount, weights.get(change.row.key, 0))
    ranked = sorted(rows, key=lambda row: (weights.get(row.key, 0), row.value or 0))
    shown, stepped = {row.variant: row for row in ranked}, set()
    looks, most_runs, runs = looks_of(rows), 0, history._measured
    for variant, chosen in shown.items():
        found = ({row.key: row.value for row in run.rows}.get(chosen.key) for run in runs)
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
        own = (move.runs for move in history._moves if move.change.row.key == chosen.key)
        for index in sorted({index for index, *end in own if not end}):
            stepped.add(index)
            ax.plot(index, values[index], "o", ms=14, mfc="none", color=INK, clip_on=False)
    revisions = list(map(short, history.revisions))
    drawn = {row.key for row in shown.values()}
    drifts = sorted({ends for ends, change in history._drifts if change.row.key in drawn})
    for start, last in drifts:
        ax.axvspan(start, last, color=INK, alpha=0.08, lw=0)
    gaps = {index for index, change in history.doubts if change.row.key in drawn}
    gaps |= {n for n, failed in enumerate(history._failed) if any(k[:3] in failed for k in drawn)}
    said = {
        "stepped at": [revisions[index] for index in sorted(stepped)],
        "drifted": [f"from {revisions[start]} to {revisions[last]}" for start, last in drifts],
    }
    finding = "; ".join(f"{verb} {_few(names)}" for verb, names in said.items() if names)
    finding = finding or ("steady" if most_runs > 1 else "measured once")
    if gaps:
        finding += f"; not checked at {_few([revisions[index] for index in sorted(gaps)])}"
    gap, ticks = len(revisions) / _MOST_TICKS, list[int]()
    for index in (*sorted(stepped), *chain(*drifts), *range(len(revisions))):
        ticks += [index] if all(abs(index - other) >= gap for other in ticks) else []
    ends = [each.rpartition(_OF_FILE)[2] for each in history.revisions]
    ends = [short(e if len(e) <= _LONGEST_TICK else f"…{e[1 - _LONGEST_TICK :]}") for e in ends]
    ax.set_xticks(ticks, [ends[i] for i in ticks], rotation=90, parse_math=False)
    ax.set(ylim=(0, ax.dataLim.ymax * 1.15 or 1), ylabel=short(label_of(rows[0])))
    format_axis(ax.yaxis, rows[0].unit)
    ax.spines[["top", "right"]].set_visible(False)
    return f"{sentence(short(label_of(rows[0])))} of {short(rows[0].study)}: {finding}"


def _in_natural_order(path: Path) -> list[tuple[str, int]]:
    """So that `build-2` comes before `build-10`."""
    parts = re.findall(r"(\D*)(\d*)", path.with_suffix("").as_posix())
    return [(text, int(digits or -1)) for text, digits in parts]


def _file_name(path: Path, folder: Path, revision: str) -> str:
    name = path.relative_to(folder).with_suffix("").as_posix()
    return name if revision[:7] in name else f"{revision}{_OF_FILE}{name}"


def _committed(run: Results) -> float:
    try:
        return datetime.fromisoformat(run.environment.get("committed_at", "")).timestamp()
    except (ValueError, OverflowError):
        return 0
