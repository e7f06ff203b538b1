"""A folder of results, one for each revision, and where a metric stepped between them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from workbench.base.errors import InputError
from workbench.results.change import Change, errors_of
from workbench.results.comparison import compare
from workbench.results.environment import NO_REVISION
from workbench.results.row import Setting
from workbench.results.table import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_STEPS = ("regression", "slower", "improvement")
_DOUBTS = ("different answer", "unseen")


@dataclass(frozen=True, repr=False)
class History:
    revisions: Sequence[str]
    runs: Sequence[Results]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Every JSON file below a folder: by commit time if all have one, and else by name."""
        runs = {path: Results.load(path) for path in sorted(Path(folder).rglob("*.json"))}
        if not runs:
            raise InputError(f"{folder}: not a folder of .json results")
        times = {path: _committed(run) for path, run in runs.items()}
        order = sorted(runs, key=times.__getitem__) if all(times.values()) else list(runs)
        names = [_revision(runs[path]) or _file_name(path, Path(folder)) for path in order]
        return cls(names, [runs[path] for path in order])

    @cached_property
    def steps(self) -> list[tuple[int, Change]]:
        """Each change since the last run that had the same point, with the index of its run."""
        return [each for each in self._changes if each[1].kind in _STEPS and not each[1].along]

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

    def plot(self, metric: str, *, ax: "Axes | None" = None, **wanted: Setting) -> "Axes":
        from workbench.results.charts import plot_history

        return plot_history(self, metric, wanted, ax)

    def __repr__(self) -> str:
        return f"<History: {len(self.runs)} runs, {len(self.steps):,} steps>"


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
