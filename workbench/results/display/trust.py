"""How far a figure can be trusted, in the words that go under its chart or table."""

from collections.abc import Callable, Sequence

from workbench.plugins import Hook
from workbench.results.row import Row

_BY_KIND = {
    "exact": "Exact count.",
    "heap": "A heap size, which varies a little between runs.",
    "time": "A timing on this machine.",
}
_TRUST = Hook[Callable[[Row], str]]("trust", lambda row: _BY_KIND[row.kind])


def trust(row: Row) -> str:
    return _TRUST.of(row.subject)(row)


def footnote(rows: Sequence[Row]) -> str:
    """For several metrics. The commonest sentence covers whichever are not named."""
    metrics: dict[str, list[str]] = {}
    if not (rows := [row for row in rows if row.value is not None]):
        return "Nothing was measured."
    for row in {row.metric: row for row in rows}.values():
        metrics.setdefault(trust(row), []).append(row.metric)
    usual = max(metrics, key=lambda sentence: len(metrics[sentence]))
    named = [f"{', '.join(names)}: {each}" for each, names in metrics.items() if each != usual]
    return " ".join([*named, f"The rest: {usual}" if named else usual])
