"""The explorer: controls for any study, its chart, and what makes up each point."""

import html
from contextlib import suppress
from time import monotonic
from typing import Any

import ipywidgets as widgets

from workbench.errors import InputError
from workbench.experiment.catalog import find_study, studies
from workbench.experiment.plan import make_plan
from workbench.experiment.study import Study
from workbench.experiment.sweep import sweep
from workbench.notebook import showing
from workbench.notebook.controls import controls_for, labelled, settings_of, smaller_sweeps
from workbench.notebook.points import MeasuredPoints
from workbench.notebook.showing import Settings
from workbench.results.row import Row
from workbench.results.table import Results

# A slow sweep draws what it has so far. Drawing takes time too, so it does not do so at every size.
_PATIENCE_SECONDS, _SECONDS_BETWEEN_CHARTS = 0.4, 5


class Explorer(widgets.VBox):  # type: ignore[misc]
    """`results` holds the sweep that is on show, or None if there is none."""

    def __init__(self, study: Study) -> None:
        self.results: Results | None = None
        self._points, self._is_updating = MeasuredPoints(), False
        self._sweeps: dict[str, Results] = {}
        self._charts: dict[tuple[str, str], bytes] = {}
        self._rows: dict[str, Row] = {}
        built_in = {each.name: each for each in studies() if not each.needs_checkout}
        self._studies = built_in | {study.name: study}
        self.study = widgets.Dropdown(
            options=[*self._studies], value=study.name, **labelled("study")
        )
        self.variants = widgets.SelectMultiple(**labelled("variants"))
        self.metric = widgets.Dropdown(**labelled("metric"))
        self.point = widgets.Dropdown(**labelled("open a point", "54em"))
        self.settings, self.status, self.causes = widgets.VBox(), widgets.HTML(), widgets.HTML()
        self.again = widgets.Button(description="Measure again")
        self.chart = widgets.Image(format="png", layout={"max_width": "760px"})
        self._findings = widgets.VBox([self.chart, self.point, self.causes])
        choices = widgets.VBox([self.study, self.variants, self.metric])
        controls = widgets.HBox([choices, self.settings])
        super().__init__([controls, self.status, self.again, self._findings])
        self.study.observe(self._choose_study, "value")
        for control in (self.variants, self.metric):
            control.observe(self._update, "value")
        self.again.on_click(self._update)
        self.point.observe(self._open_point, "value")
        self._choose_study()

    def _choose_study(self, _: object = None) -> None:
        study, self._is_updating = self._studies[self.study.value], True
        names = tuple(dict.fromkeys(variant.name for variant in study.variants))
        self.variants.options, self.metric.options = names, ()
        self.variants.value, self.variants.rows = names, len(names) + 1
        self.settings.children = controls_for(study)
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
        self.chart.value, self.causes.value = b"", ""

    def _show(self, study: Study) -> None:
        variants, settings = self.variants.value, settings_of(self.settings.children)
        if study.needs_checkout:
            raise InputError(f"{study.name} needs a checkout: use sweep(..., checkout=PATH).")
        if not variants:
            raise InputError("Choose at least one variant.")
        plan = make_plan(study, variants, settings)
        due = monotonic() + _PATIENCE_SECONDS
        for part in smaller_sweeps(settings):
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
            metric = chosen if chosen in metrics else showing.opening_metric(study, results)
            self.metric.options, self.metric.value = metrics, metric
            lines += showing.left_out(study, self.variants.value, settings, results, metric)
            self.chart.value = self._charts.get((key, metric)) or showing.chart_png(results, metric)
            if not _has_failures(results):
                self._charts[key, metric] = self.chart.value
            self._rows = showing.points_by_label(results, metric)
            self.point.options, self.point.index = list(self._rows), 0
            self._open_point()
            self._findings.layout.display = None
        self.status.value = "<br>".join(map(html.escape, lines))

    def _open_point(self, _: object = None) -> None:
        if row := self._rows.get(self.point.value):
            self.causes.value = showing.causes_html(row)


def _has_failures(results: Results) -> bool:
    return any(note.kind == "failure" for note in results.notes)


def explore(study: str | Study = "delta-cost") -> Explorer:
    """Controls for a notebook. Each point is kept, so a change measures only what is new."""
    return Explorer(find_study(study))
