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
_NEARLY_INFINITE = 1e30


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
    """`customSmallerIsBetter`, so a metric of which more is better is turned round.

    The action alerts on the ratio of two values, so it takes a reciprocal: a minus would cancel.
    """
    entries = []
    for row in _measured(results):
        metric, unit, value = _smaller_is_better(row, row.value or 0)
        entry = {"name": f"{_name(row)} {metric}", "unit": unit, "value": value}
        if spread := row.quartiles:
            low, high = (_smaller_is_better(row, each)[2] for each in spread)
            half = abs(high - low) / 2
            entry["range"] = f"± {half:.0f}" if row.better == "lower" else f"± {half:.3g}"
        entries.append(entry)
    return json.dumps(entries, indent=1) + "\n"


def _smaller_is_better(row: Row, value: float) -> tuple[str, str, float]:
    if row.better == "lower":
        return row.metric, row.unit, value
    if row.metric == "holds":
        return "broken", row.unit, 1 - value
    # JSON has no infinity. From zero down, it is very large and still rises.
    turned = 1 / value if value * _NEARLY_INFINITE > 1 else _NEARLY_INFINITE * (1 + abs(value))
    return f"1 / {row.metric}", f"1 / {row.unit}", turned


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
