"""Results for other tools. Rows that were not measured are left out of all but the CSV."""

import csv
import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Callable

from workbench.results.metrics import show_setting
from workbench.results.row import Row, describe
from workbench.results.table import Results

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(results: Results) -> str:
    text, names = io.StringIO(), results.parameters()
    lines: list[list[object]] = [["study", "variant", *names, "metric", "value", "unit"]]
    for row in results.rows:
        settings = [row.params.get(name) for name in names]
        lines.append([row.study, row.variant, *settings, row.metric, row.value, row.unit])
    csv.writer(text).writerows([_inert(cell) for cell in line] for line in lines)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run text that looks like a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return show_setting(cell) if isinstance(cell, bool) else cell


def to_bencher(results: Results) -> str:
    benchmarks: defaultdict[str, dict[str, object]] = defaultdict(dict)
    for row in _measured(results):
        bounds = dict(zip(("lower_value", "upper_value"), row.quartiles or (), strict=False))
        benchmarks[_cut(_name(row), 1024)][_cut(row.metric, 64)] = {"value": row.value, **bounds}
    return json.dumps(benchmarks, indent=1) + "\n"


def to_github_action(results: Results) -> str:
    """`customSmallerIsBetter`, so a metric of which more is better is turned round."""
    entries = []
    for row in _measured(results):
        metric, value = _smaller_is_better(row)
        entry = {"name": f"{_name(row)} {metric}", "unit": row.unit, "value": value}
        if spread := row.quartiles:
            entry["range"] = f"± {(spread[1] - spread[0]) / 2:.0f}"
        entries.append(entry)
    return json.dumps(entries, indent=1) + "\n"


def _smaller_is_better(row: Row) -> tuple[str, float]:
    value = row.value or 0
    if row.better == "lower":
        return row.metric, value
    return ("broken", 1 - value) if row.metric == "holds" else (f"minus {row.metric}", -value)


def _measured(results: Results) -> list[Row]:
    return [row for row in results.rows if row.value is not None]


def _name(row: Row) -> str:
    return f"{row.study}/{row.variant}" + (f"[{describe(row.params)}]" if row.params else "")


def _cut(name: str, most: int) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return name if len(name) <= most else f"{name[: most - 9]}~{digest}"


EXPORTS: dict[str, Callable[[Results], str]] = {
    "csv": to_csv,
    "bencher": to_bencher,
    "github-action": to_github_action,
}
