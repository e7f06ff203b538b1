"""What the explorer shows of a sweep: which metric, its chart, and what that chart leaves out."""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from matplotlib.figure import Figure

from workbench.experiment.study import Study
from workbench.results.display import charts
from workbench.results.display.theme import themed
from workbench.results.metrics import show
from workbench.results.row import Row, Setting, describe
from workbench.results.table import Results
from workbench.templating import render

_MOST_CAUSES = 12

Settings = Mapping[str, Sequence[Setting]]


def opening_metric(study: Study, results: Results) -> str:
    """One that has causes if any does, and among equals the one that the study charts first."""
    measured = [str(each) for each in results.distinct("metric")]
    charted = [each for view in study.views for each in view.metrics if each in measured]
    explained = {row.metric for row in results.rows if row.causes}
    return min([*charted, *measured], key=lambda metric: metric not in explained)


def left_out(
    study: Study, variants: Sequence[str], settings: Settings, results: Results, metric: str
) -> Iterator[str]:
    """A sentence for each thing that was asked for and is not in the chart."""
    shown = results.where(metric=metric)
    drawn = {row.variant for row in shown.rows if row.value is not None}
    for name in (each for each in variants if each not in drawn):
        if name in results.distinct("variant"):
            yield f"{name} is not drawn: it has no {metric}."
        elif _applies(study, name, settings):
            yield f"{name} is not drawn: it gave no measurement."
        else:
            yield f"{name} is not drawn: {_what_it_needs(study, name, settings)}."
    if shown.rows and len(charts.legible(shown).rows) < len(shown.rows):
        yield "Only the largest size is drawn, since so many lines could not be told apart."


def _applies(study: Study, name: str, settings: Settings) -> bool:
    points = [dict(zip(settings, each, strict=True)) for each in product(*settings.values())]
    return any(
        study.applies is None or study.applies(variant, params)
        for variant, params in product(study.variants, points)
        if variant.name == name
    )


def _what_it_needs(study: Study, name: str, settings: Settings) -> str:
    for parameter in study.parameters:
        for value in parameter.quick:
            if _applies(study, name, {**settings, parameter.name: [value]}):
                return f"it needs other settings, such as {describe({parameter.name: value})}"
    return "it does not apply to these settings"


def chart_png(results: Results, metric: str) -> bytes:
    image = io.BytesIO()
    figure, results = Figure(), charts.legible(results.where(metric=metric))
    charts.plot(results, metric, ax=charts.captioned_axes(figure, results))
    with themed():
        figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def points_by_label(results: Results, metric: str) -> dict[str, Row]:
    """Costliest first, and those with causes before those without."""
    shown = results.where(metric=metric)
    varying = [name for name in shown.parameters() if len(shown.distinct(name)) > 1]

    def label(row: Row) -> str:
        at = describe({name: value for name, value in row.params.items() if name in varying})
        return f"{row.variant} {at}".rstrip() + f": {show(row.value, row.unit)}"

    ranked = sorted(shown.rows, key=lambda row: (not row.causes, -(row.value or 0)))
    return {label(row): row for row in ranked}


def causes_html(row: Row) -> str:
    parts = list(row.causes.items())[:_MOST_CAUSES]
    lines = [(name, show(part, row.unit), part / (row.value or 1)) for name, part in parts]
    return render("causes.html", lines=lines)
