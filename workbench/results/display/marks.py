"""One metric on one pair of axes: lines along a size, or bars along anything else."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from workbench.results.display import headlines
from workbench.results.display.bars import LINE_INCHES, bar_groups, draw_bars
from workbench.results.display.lines import draw_lines
from workbench.results.display.looks import Look
from workbench.results.display.theme import MUTED
from workbench.results.fit import UNCLEAR
from workbench.results.growth import Growth, growths
from workbench.results.metrics import show
from workbench.results.row import Row, is_size

_LONGEST_NARROW_NAME = 20


def lines_along(rows: Sequence[Row], along: str) -> list[Growth]:
    return growths(rows, along) if all(is_size(row.params.get(along)) for row in rows) else []


def panel_height(rows: Sequence[Row], along: str) -> float:
    """In inches, without a title or a caption."""
    if lines_along(rows, along):
        return 3
    groups = bar_groups(rows, along)[0]
    return 0.7 + LINE_INCHES * max(sum(len(each) + 1 for each in groups.values()), 4)


def draw_marks(
    ax: Axes,
    rows: Sequence[Row],
    along: str,
    looks: Mapping[str, Look],
    names: Mapping[str, str] | None = None,
) -> str:
    """Gives what they show, for a title. `names` label the variants of a narrow chart."""
    measured = [row for row in rows if row.value is not None]
    if not measured:
        ax.set_axis_off()
        return f"{headlines.sentence(rows[0].label())}: not measured here"
    shown = {row.variant: row.variant for row in rows} | dict(names or {})
    quantity = rows[0].label() + (" per operation" if rows[0].metric == "elapsed_ns" else "")
    ceiling, *other_ceilings = {row.ceiling for row in rows}
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    series = lines_along(measured, along)
    if ceiling is not None and not other_ceilings:
        _draw_ceiling(ax, ceiling, rows[0].unit, is_upright=not series)
    if not series:
        ax.set_xlabel(quantity)
        draw_bars(ax, measured, along, looks, shown)
        return headlines.bars_headline(measured, along)
    labels = [
        _with_fit(name, each) if names is None else headlines.short(name, _LONGEST_NARROW_NAME)
        for name, each in zip(headlines.series_names(series, shown), series, strict=True)
    ]
    ax.set_ylabel(quantity)
    draw_lines(ax, series, looks, labels)
    return headlines.growth_headline(series)


def _with_fit(name: str, series: Growth) -> str:
    return headlines.short(name) + (f" ({series.shape} fit)" if series.shape != UNCLEAR else "")


def _draw_ceiling(ax: Axes, ceiling: float, unit: str, *, is_upright: bool) -> None:
    text = f"ceiling, {show(ceiling, unit)}"
    (ax.axvline if is_upright else ax.axhline)(ceiling, ls="--", color=MUTED, lw=1, zorder=0)
    if is_upright:
        ax.annotate(text, (ceiling, 0), (3, 3), ax.get_xaxis_transform(), "offset points").set(
            color=MUTED, in_layout=False
        )
    else:
        ax.annotate(text, (0.01, ceiling), xycoords=ax.get_yaxis_transform(), va="bottom")
