"""A folder of results, one for each revision, and where a metric stepped between them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self

from workbench.errors import InputError
from workbench.results.change import Change
from workbench.results.comparison import compare
from workbench.results.row import Setting
from workbench.results.table import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        names = [runs[path].environment.get("revision", path.stem)[:13] for path in order]
        return cls(names, [runs[path] for path in order])

    @cached_property
    def steps(self) -> list[tuple[int, Change]]:
        """Each change in a value, with the index of the first run that has it."""
        steps = []
        for index, (before, after) in enumerate(pairwise(self.runs), start=1):
            with suppress(InputError):  # neighbours that measured different things
                steps += [
                    (index, change)
                    for change in compare(before, after).changes
                    if change.kind in ("regression", "slower", "improvement") and not change.along
                ]
        return steps

    def plot(self, metric: str, *, ax: "Axes | None" = None, **wanted: Setting) -> "Axes":
        from workbench.results.display.history import plot_history

        return plot_history(self, metric, wanted, ax)

    def __repr__(self) -> str:
        return f"<History: {len(self.runs)} runs, {len(self.steps):,} steps>"


def _committed(run: Results) -> float:
    try:
        return datetime.fromisoformat(run.environment.get("committed_at", "")).timestamp()
    except (ValueError, OverflowError):
        return 0
