"""The explorer: controls for any study, its chart, and what makes up each point."""

import html
import io
import shutil
import weakref
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import mkdtemp
from time import monotonic
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle, display
from matplotlib.figure import Figure

from workbench.base.errors import InputError
from workbench.base.text import scalar, show
from workbench.display.blocks import Paragraph, Table
from workbench.display.charts import themed
from workbench.display.text import Name, Text
from workbench.experiment.catalog import find_study, studies
from workbench.experiment.plan import SweepPlan, make_plan
from workbench.experiment.study import Observation, Parameter, Point, Study, ViewerFile
from workbench.experiment.sweep import sweep
from workbench.experiment.variants import Variant
from workbench.notebook.saving import NEEDS_A_KERNEL
from workbench.results import charts
from workbench.results.change import with_rest
from workbench.results.metrics import show_setting
from workbench.results.row import Params, Row, Setting, describe, is_size
from workbench.results.table import Results

# The explorer's controls, and the sweep that they ask for.

_QUICK_SIZES = 3


def _labelled(description: str, width: str = "27em") -> dict[str, Any]:
    style = {"description_width": "9em"}
    return {"description": description, "style": style, "layout": {"width": width}}


def _controls_for(study: Study) -> list[widgets.Widget]:
    """The first size is swept, and every other parameter is held at one value."""
    sizes = [each for each in study.parameters if is_size(each.quick[0])]
    return [_control(each, each in sizes[:1]) for each in study.parameters]


def _settings_of(controls: list[widgets.Widget]) -> dict[str, Any]:
    return {
        each.description: [scalar(text) for text in each.value.split(",") if text.strip()]
        for each in controls
    }


def _smaller_sweeps(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """With only the smallest size, then the two smallest, and so on, short of all of them."""
    swept = (name for name, values in settings.items() if all(map(is_size, values)) and values[1:])
    if name := next(swept, None):
        sizes = sorted(settings[name])
        yield from (settings | {name: sizes[:count]} for count in range(1, len(sizes)))


def _control(parameter: Parameter, is_swept: bool) -> widgets.Widget:
    values = [show_setting(each) for each in parameter.quick]
    options = {"tooltip": parameter.about, **_labelled(parameter.name)}
    if parameter.closed or isinstance(parameter.quick[0], bool):
        return widgets.Dropdown(options=values, **options)
    text = ", ".join(values[: _QUICK_SIZES if is_swept else 1])
    return widgets.Text(text, continuous_update=False, **options)


class MeasuredPoints:
    """So that a sweep which overlaps an earlier one does less.

    They are kept in this process, so sweep with `jobs=1`. A failed or stopped point is not kept.
    """

    def __init__(self) -> None:
        self._known: dict[object, list[Observation]] = {}
        # New points often share a history with old ones. It is removed when this is collected.
        self._fixtures = Path(mkdtemp(prefix="workbench-"))
        weakref.finalize(self, shutil.rmtree, self._fixtures, ignore_errors=True)

    def covers(self, plan: SweepPlan) -> bool:
        return all(_key(plan.study, *point) in self._known for point in plan.points())

    def reusing(self, study: Study) -> Study:
        """The study with this memory, and without timings, which take longer than all the rest."""

        def measure(point: Point[Any]) -> list[Observation]:
            key = _key(study, point.variant, point.params)
            if key not in self._known:
                # A viewer's file would keep the point's whole trace alive.
                found = study.measure(replace(point, shared=self._fixtures))
                self._known[key] = [each for each in found if not isinstance(each, ViewerFile)]
            return self._known[key]

        return replace(study, measure=measure, time=None)


def _key(study: Study, variant: Variant, params: Params) -> object:
    return study.name, type(variant), variant.name, *params.items()


# What the explorer shows of a sweep: which metric, its chart, and what that chart leaves out.

_MOST_CAUSES = 12

Settings = Mapping[str, Sequence[Setting]]


def _opening_metric(study: Study, results: Results) -> str:
    """One that has causes if any does, and among equals the one that the study charts first."""
    measured = [str(each) for each in results.distinct("metric")]
    charted = [each for view in study.views for each in view.metrics if each in measured]
    explained = {row.metric for row in results.rows if row.causes}
    return min([*charted, *measured], key=lambda metric: metric not in explained)


def what_is_left_out(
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
    if shown.rows and len(charts.legible(shown.rows)) < len(shown.rows):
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
    figure, rows = Figure(), charts.legible(results.where(metric=metric).rows)
    ax = charts.captioned_axes(figure, rows, results.environment)
    charts.plot(rows, results.environment, None, ax)
    with themed():
        figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _points_by_label(results: Results, metric: str) -> dict[str, Row]:
    """Costliest first, and those with causes before those without."""
    shown = results.where(metric=metric)
    varying = [name for name in shown.parameters() if len(shown.distinct(name)) > 1]

    def label(row: Row) -> str:
        at = describe({name: value for name, value in row.params.items() if name in varying})
        return f"{row.variant} {at}".rstrip() + f": {show(row.value, row.unit)}"

    ranked = sorted(shown.rows, key=lambda row: (not row.causes, -(row.value or 0)))
    return {label(row): row for row in ranked}


def _causes_html(row: Row) -> str:
    if not row.causes:
        return Paragraph(
            "This metric is not split into statements, fields or allocation sites."
        ).html()
    parts = with_rest(list(row.causes.items())[:_MOST_CAUSES], row.value or 0)
    lines: list[list[Text]] = [
        [show(part, row.unit), f"{part / (row.value or 1):.0%}", Name(name)] for name, part in parts
    ]
    return Table([row.metric, "share", "cause"], lines, numbers=(0, 1)).html()


def _table_html(study: Study, results: Results) -> str:
    """A study's own table says what its points are, such as the statement of a rule."""
    if not study.tabulate:
        return ""
    header, *lines = study.tabulate(results.rows)
    return Table(header, lines).html()


# A slow sweep draws what it has so far. Drawing takes time too, so it does not do so at every size.
_PATIENCE_SECONDS, _SECONDS_BETWEEN_CHARTS = 0.4, 5

# Jupyter styles the tables in a cell's output, but not those in a widget. The picture that stands
# in for the controls is hidden by a rule that they carry, so it appears when they are gone.
_STYLE = """<style>
.workbench-explorer :is(th, td) {{ padding: 0 .6em; text-align: right; vertical-align: top }}
img.{picture} {{ display: none }}
</style>"""


class Explorer(widgets.VBox):  # type: ignore[misc]
    """`results` holds the sweep that is on show, or None if there is none."""

    def __init__(self, study: Study) -> None:
        self.results: Results | None = None
        self._points, self._is_updating = MeasuredPoints(), False
        self._sweeps: dict[str, Results] = {}
        self._charts: dict[tuple[str, str], bytes] = {}
        self._rows: dict[str, Row] = {}
        built_in = {each.name: each for each in studies() if not each.is_live}
        self._studies = built_in | {study.name: study}
        self.study = widgets.Dropdown(
            options=[*self._studies], value=study.name, **_labelled("study")
        )
        self.variants = widgets.SelectMultiple(**_labelled("variants"))
        self.metric = widgets.Dropdown(**_labelled("metric"))
        self.point = widgets.Dropdown(**_labelled("open a point", "54em"))
        self.settings, self.status, self.causes = widgets.VBox(), widgets.HTML(), widgets.HTML()
        self.again = widgets.Button(description="Measure again")
        self.chart = widgets.Image(format="png", layout={"max_width": "760px"})
        self.table = widgets.HTML()
        self._findings = widgets.VBox([self.table, self.chart, self.point, self.causes])
        choices = widgets.VBox([self.study, self.variants, self.metric])
        controls = widgets.HBox([choices, self.settings])
        style = widgets.HTML(layout={"display": "none"})
        super().__init__([style, controls, self.status, self.again, self._findings])
        self._picture = DisplayHandle(f"chart-{self.model_id}")  # type: ignore[no-untyped-call]
        style.value = _STYLE.format(picture=self._picture.display_id)
        self.add_class("workbench-explorer")
        self.study.observe(self._choose_study, "value")
        for control in (self.variants, self.metric):
            control.observe(self._update, "value")
        self.again.on_click(self._update)
        self.point.observe(self._open_point, "value")
        self._choose_study()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        live = super()._repr_mimebundle_(**options)
        return {**live, "text/plain": NEEDS_A_KERNEL, "text/html": f"<b>{NEEDS_A_KERNEL}</b>"}

    def _ipython_display_(self) -> None:
        """The controls, and a picture of the chart for wherever they cannot be shown.

        The picture is an output of its own: updating the controls' output would rebuild them.
        """
        display(self._repr_mimebundle_(), raw=True)  # type: ignore[no-untyped-call]
        self._picture.display(self._picture_output(), raw=True)  # type: ignore[no-untyped-call]
        self.chart.observe(self._update_picture, "value")

    def _picture_output(self) -> dict[str, str]:
        source = f"data:image/png;base64,{b64encode(self.chart.value).decode()}"
        about = html.escape(f"{self.metric.value} in {self.study.value}")
        image = f'<img class="{self._picture.display_id}" src="{source}" alt="{about}" width="760">'
        return {"text/plain": "", "text/html": image if self.chart.value else ""}

    def _update_picture(self, _: object) -> None:
        self._picture.update(self._picture_output(), raw=True)  # type: ignore[no-untyped-call]

    def _choose_study(self, _: object = None) -> None:
        study, self._is_updating = self._studies[self.study.value], True
        names = tuple(dict.fromkeys(variant.name for variant in study.variants))
        self.variants.options, self.metric.options = names, ()
        self.variants.value, self.variants.rows = names, len(names) + 1
        self.settings.children = _controls_for(study)
        for control in self.settings.children:
            control.observe(self._update, "value")
        self._is_updating = False
        self._update()

    def _update(self, _: object = None) -> None:
        if self._is_updating:
            return
        self._is_updating = True
        try:
            self._show_only("Measuring…")
            self._show(self._studies[self.study.value])
        except InputError as error:
            self._show_only(str(error))
        except KeyboardInterrupt:
            self._show_only("Interrupted. The points that had finished are kept.", can_retry=True)
        except Exception as error:
            self._show_only(f"Failed with {type(error).__name__}: {error}", can_retry=True)
            raise
        finally:
            self._is_updating = False

    def _show_only(self, message: str, *, can_retry: bool = False) -> None:
        """An earlier chart would seem to belong to the controls as they now stand."""
        self._findings.layout.display = "none"
        self.again.layout.display = None if can_retry else "none"
        self.status.value = f"<b>{html.escape(message)}</b>"
        self.results, self._rows, self.point.options = None, {}, ()
        self.chart.value, self.causes.value, self.table.value = b"", "", ""

    def _show(self, study: Study) -> None:
        variants, settings = self.variants.value, _settings_of(self.settings.children)
        if study.is_live:
            raise InputError(f"{study.name} needs a checkout: use sweep(..., checkout=PATH).")
        if not variants:
            raise InputError("Choose at least one variant.")
        plan = make_plan(study, variants, settings)
        due = monotonic() + _PATIENCE_SECONDS
        for part in _smaller_sweeps(settings):
            with suppress(InputError):  # none of the variants may apply to it
                results = self._sweep(study, part)
                if monotonic() > due and not self._points.covers(plan):
                    self._draw(study, part, results, "Measuring the larger sizes…")
                    due = monotonic() + _SECONDS_BETWEEN_CHARTS
        self._draw(study, settings, results := self._sweep(study, settings))
        self.again.layout.display = None if _has_failures(results) else "none"
        self.results = results

    def _key(self, study: Study, settings: Settings) -> str:
        return repr((study.name, self.variants.value, settings))

    def _sweep(self, study: Study, settings: dict[str, Any]) -> Results:
        results = self._sweeps.get(key := self._key(study, settings)) or sweep(
            self._points.reusing(study), variant=self.variants.value, jobs=1, **settings
        )
        if not _has_failures(results):
            self._sweeps[key] = results
        return results

    def _draw(self, study: Study, settings: Settings, results: Results, *remarks: str) -> None:
        key = self._key(study, settings)
        lines = [*remarks, study.question, *(note.text for note in results.notes)]
        if metrics := results.distinct("metric"):
            chosen = self.metric.value
            metric = chosen if chosen in metrics else _opening_metric(study, results)
            self.metric.options, self.metric.value = metrics, metric
            lines += what_is_left_out(study, self.variants.value, settings, results, metric)
            self.chart.value = self._charts.get((key, metric)) or chart_png(results, metric)
            if not _has_failures(results):
                self._charts[key, metric] = self.chart.value
            self.table.value = _table_html(study, results)
            self._rows = _points_by_label(results, metric)
            self.point.options, self.point.index = list(self._rows), 0
            self._open_point()
            self._findings.layout.display = None
        self.status.value = "<br>".join(map(html.escape, lines))

    def _open_point(self, _: object = None) -> None:
        if row := self._rows.get(self.point.value):
            self.causes.value = _causes_html(row)


def _has_failures(results: Results) -> bool:
    return any(note.kind == "failure" for note in results.notes)


def explore(study: str | Study = "delta-cost") -> Explorer:
    """Controls for a notebook. Each point is kept, so a change measures only what is new."""
    return Explorer(find_study(study))
