"""The explorer: controls for any study, its chart, and what makes up each point."""

import html
import io
from dataclasses import replace

import ipywidgets as widgets
from matplotlib.figure import Figure

from workbench.errors import InputError
from workbench.experiment.catalog import find_study, studies
from workbench.experiment.study import Parameter, Study
from workbench.experiment.sweep import sweep
from workbench.results.display import charts
from workbench.results.display.theme import themed
from workbench.results.metrics import show, show_setting
from workbench.results.row import Row, describe, is_size
from workbench.results.table import Results
from workbench.templating import render
from workbench.text import scalar

_QUICK_SIZES, _MOST_CAUSES = 3, 12
_LAYOUT = {"style": {"description_width": "9em"}, "layout": {"width": "27em"}}


class Explorer(widgets.VBox):  # type: ignore[misc]
    """`results` holds the sweep that is on show."""

    def __init__(self, study: Study) -> None:
        self.results: Results | None = None
        self._sweeps: dict[object, Results] = {}
        self._charts: dict[object, bytes] = {}
        self._rows: dict[str, Row] = {}
        self._own, self._is_updating, self._key = study, False, object()
        built_in = [each.name for each in studies() if not each.needs_checkout]
        names = list(dict.fromkeys([study.name, *built_in]))
        self.study = widgets.Dropdown(options=names, description="study", **_LAYOUT)
        self.variants = widgets.SelectMultiple(description="variants", **_LAYOUT)
        self.metric = widgets.Dropdown(description="metric", **_LAYOUT)
        self.point = widgets.Dropdown(
            description="open a point", **_LAYOUT | {"layout": {"width": "54em"}}
        )
        self.settings, self.status, self.causes = widgets.VBox(), widgets.HTML(), widgets.HTML()
        self.chart = widgets.Image(format="png", layout={"max_width": "760px"})
        controls = widgets.HBox(
            [widgets.VBox([self.study, self.variants, self.metric]), self.settings]
        )
        super().__init__([controls, self.status, self.chart, self.point, self.causes])
        self.study.observe(lambda _: self._choose_study(), "value")
        for control in (self.variants, self.metric):
            control.observe(self._update, "value")
        self.point.observe(lambda _: self._open_point(), "value")
        self._choose_study()

    def _chosen(self) -> Study:
        return self._own if self.study.value == self._own.name else find_study(self.study.value)

    def _choose_study(self) -> None:
        study, self._is_updating = self._chosen(), True
        names = tuple(dict.fromkeys(variant.name for variant in study.variants))
        self.variants.options, self.metric.options = names, ()
        self.variants.value = names
        sizes = [each for each in study.parameters if is_size(each.quick[0])]
        self.settings.children = [_control(each, each in sizes[:1]) for each in study.parameters]
        for control in self.settings.children:
            control.observe(self._update, "value")
        self._is_updating = False
        self._update()

    def _update(self, _: object = None) -> None:
        if self._is_updating:
            return
        self._is_updating, self.status.value = True, "Measuring…"
        try:
            self._show(self._measure())
        except InputError as error:
            self.status.value = f"<b>{html.escape(str(error))}</b>"
        finally:
            self._is_updating = False

    def _measure(self) -> Results:
        values = {each.description: each.value for each in self.settings.children}
        self._key = self.study.value, self.variants.value, *values.values()
        if not self.variants.value:
            raise InputError("Choose at least one variant.")
        if self._key not in self._sweeps:
            settings = {name: list(map(scalar, text.split(","))) for name, text in values.items()}
            untimed = replace(self._chosen(), time=None)  # timing takes longer than all the rest
            self._sweeps[self._key] = sweep(untimed, variant=self.variants.value, **settings)  # type: ignore[arg-type]
        return self._sweeps[self._key]

    def _show(self, results: Results) -> None:
        self.results, study = results, self._chosen()
        self.status.value = "<br>".join(
            map(html.escape, [study.question, *(n.text for n in results.notes)])
        )
        if not (metrics := results.distinct("metric")):
            return
        preferred = [
            self.metric.value,
            *(m for view in study.views for m in view.metrics),
            *metrics,
        ]
        self.metric.options = metrics
        self.metric.value = metric = next(each for each in preferred if each in metrics)
        shown = results.where(metric=metric)
        if (self._key, metric) not in self._charts:
            self._charts[self._key, metric] = _png(shown, str(metric))
        self.chart.value = self._charts[self._key, metric]
        varying = charts.varying(shown)
        self._rows = {
            f"{row.variant} {describe({n: v for n, v in row.params.items() if n in varying})}: "
            f"{show(row.value, row.unit)}": row
            for row in sorted(shown.rows, key=lambda row: -(row.value or 0))
        }
        self.point.options = list(self._rows)
        self.point.index = 0
        self._open_point()

    def _open_point(self) -> None:
        if row := self._rows.get(self.point.value):
            parts = list(row.causes.items())[:_MOST_CAUSES]
            lines = [(name, show(part, row.unit), part / (row.value or 1)) for name, part in parts]
            self.causes.value = render("causes.html", lines=lines)


def explore(study: str | Study = "delta-cost") -> Explorer:
    """Controls for a notebook. Each sweep is kept, so going back to one is immediate."""
    return Explorer(find_study(study))


def _control(parameter: Parameter, is_swept: bool) -> widgets.Widget:
    values = [show_setting(each) for each in parameter.quick]
    options = {"description": parameter.name, "tooltip": parameter.about, **_LAYOUT}
    if parameter.closed or isinstance(parameter.quick[0], bool):
        return widgets.Dropdown(options=values, **options)
    text = ", ".join(values[: _QUICK_SIZES if is_swept else 1])
    return widgets.Text(text, continuous_update=False, **options)


def _png(results: Results, metric: str) -> bytes:
    image = io.BytesIO()
    figure, results = Figure(), charts.legible(results)
    charts.plot(results, metric, ax=charts.captioned_axes(figure, results))
    with themed():
        figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
