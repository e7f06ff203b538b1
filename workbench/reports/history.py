"""A page with every metric's history. Those that stepped come first."""

from matplotlib.figure import Figure

from workbench.results.display.history import draw_history
from workbench.results.display.theme import svg, themed
from workbench.results.history import History
from workbench.results.row import Row
from workbench.templating import render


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
    return render("history.html", history=history, panels=panels)
