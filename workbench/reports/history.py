"""A page with every metric's history. Those that stepped come first."""

from itertools import groupby

from matplotlib.figure import Figure

from workbench.display.html import render
from workbench.display.theme import svg, themed
from workbench.results.charts import draw_history
from workbench.results.history import History
from workbench.results.row import Row
from workbench.results.verdict import cause_part, grouped, where


def history_html(history: History) -> str:
    by_metric: dict[tuple[str, str], list[Row]] = {}
    for row in (row for run in history.runs for row in run.rows if row.value is not None):
        by_metric.setdefault((row.study, row.metric), []).append(row)
    panels = []
    for (study, metric), rows in by_metric.items():
        with themed():
            figure = Figure(figsize=(10, 3.2), layout="constrained")
            draw_history(figure.add_subplot(), history, rows)
        steps = {
            (history.revisions[index], change.row.variant): change
            for index, change in reversed(history.steps)
            if (change.row.study, change.row.metric) == (study, metric)
        }
        panels.append((list(steps.items())[::-1], svg(figure)))
    panels.sort(key=lambda panel: not panel[0])
    doubts = [
        (history.revisions[index], change, where(change, others))
        for index, own in groupby(history.doubts, key=lambda each: each[0])
        for change, others in grouped([change for _, change in own])
    ]
    return render("history.html", history=history, doubts=doubts, panels=panels, part=cause_part)
