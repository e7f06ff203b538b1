"""Metrics by revision, with a mark wherever one stepped."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from matplotlib.axes import Axes

from workbench.errors import InputError
from workbench.results.change import Change
from workbench.results.display.headlines import listed, sentence, short
from workbench.results.display.looks import looks_of
from workbench.results.display.theme import INK, format_axis, themed
from workbench.results.document import Document
from workbench.results.row import Row, Setting, describe

_MOST_TICKS = 24


class Timeline(Protocol):
    @property
    def revisions(self) -> Sequence[str]: ...
    @property
    def runs(self) -> Sequence[Document]: ...
    @property
    def steps(self) -> list[tuple[int, Change]]: ...
    @property
    def doubts(self) -> list[tuple[int, Change]]: ...


def plot_history(
    history: Timeline, metric: str, wanted: Mapping[str, Setting], ax: Axes | None
) -> Axes:
    rows = [row for run in history.runs for row in run.where(metric=metric, **wanted).rows]
    if len({row.study for row in rows if row.value is not None}) != 1:
        raise InputError(f"expected one study with {metric}; choose it with study=...")
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
    with themed():
        draw_history(ax, history, rows)
    return ax


def draw_history(ax: Axes, history: Timeline, rows: Sequence[Row]) -> None:
    """One line for each variant: at the point that stepped most, or else at its costliest."""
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
    finding = (
        f"stepped at {listed([revisions[i] for i in sorted(stepped)][:4])}"
        if stepped
        else "steady"
        if most_runs > 1
        else "measured once"
    )
    drawn = {row.key for row in shown.values()}
    gaps = sorted({index for index, change in history.doubts if change.row.key in drawn})
    if gaps:
        finding += f"; not checked at {listed([revisions[i] for i in gaps[:2]])}"
    ax.set_title(f"{sentence(short(rows[0].label()))} of {short(rows[0].study)}: {finding}")
    ticks = sorted({*range(0, len(revisions), -(-len(revisions) // _MOST_TICKS)), *stepped})
    ax.set_xticks(ticks, [revisions[i] for i in ticks], rotation=35, ha="right", parse_math=False)
    ax.set(
        ylim=(0, ax.dataLim.ymax * 1.15 or 1),
        xlabel="revision",
        ylabel=short(rows[0].label()),
    )
    format_axis(ax.yaxis, rows[0].unit)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
