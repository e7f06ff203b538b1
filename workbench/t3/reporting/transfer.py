"""The transfer sizes of T3's own CI: its result file, and the table that it posts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import with_config
from typing_extensions import TypedDict

from workbench.base.text import show
from workbench.base.validation import CLOSED, Text, complaint, format_version, such_that, validated
from workbench.display.blocks import Table
from workbench.display.text import markdown_code, markdown_table
from workbench.results.presentation import Compared, Imported
from workbench.results.row import Row, describe, distinct
from workbench.results.table import Results, scenario_key
from workbench.t3.reporting.presentation import scenario_text

# The file in which T3's own CI reports a thread's transfer sizes, as results.

T3_METRICS = {
    "total_wire_bytes": "totalWireBytes",
    "snapshot_wire_bytes": "threadSnapshotWireBytes",
    "live_wire_bytes": "measuredTurnWebSocketWireBytes",
    "live_decoded_bytes": "measuredTurnWebSocketDecodedBytes",
    "live_messages": "measuredTurnWebSocketMessages",
    "snapshot_decoded_bytes": "threadSnapshotDecodedBytes",
}
_LARGEST_FILE = 64 * 1024


Count = Annotated[int, such_that(lambda n: 0 <= n <= 10**9, "must be between 0 and 1,000,000,000")]


class _Scenario(TypedDict):
    id: Text
    historyTurns: Count
    historyCommandToolsPerTurn: Count
    historyMcpResultBytes: Count
    measuredCommandTools: Count
    measuredMcpResultBytes: Count


class _Ceiling(TypedDict):
    totalWireBytes: Count
    threadSnapshotWireBytes: Count
    measuredTurnWebSocketWireBytes: Count
    measuredTurnWebSocketDecodedBytes: Count
    measuredTurnWebSocketMessages: Count


class _Observed(_Ceiling):
    threadSnapshotDecodedBytes: Count


class _Provider(TypedDict):
    observed: _Observed
    ceiling: _Ceiling


@with_config(CLOSED)
class _File(TypedDict):
    schemaVersion: Annotated[int, format_version(1)]
    scenario: _Scenario
    providers: dict[Text, _Provider]


def import_results(root: dict[str, Any], path: Path) -> Imported | None:
    if "schemaVersion" not in root:
        return None
    if path.stat().st_size >= _LARGEST_FILE:
        raise complaint(path, (), "of a T3 result file must be under 64 KiB")
    file, rows = validated(_File, root, path), []
    for provider, figures in file["providers"].items():
        observed: Mapping[str, Any] = figures["observed"]
        ceilings: Mapping[str, Any] = figures["ceiling"]
        point = {"provider": provider, "generation": "v1"}
        for metric, key in T3_METRICS.items():
            measured = metric, observed[key], "count" if metric == "live_messages" else "bytes"
            rows.append(
                Row(
                    "transfer", "slimmed", point, *measured, ceiling=ceilings.get(key), subject="t3"
                )
            )
    return Imported(tuple(rows), {scenario_key("transfer"): scenario_text(file["scenario"])})


# The table that T3's own CI posts on a pull request, from our results or from theirs.

_MOST_ROWS = 20
_REAL, _LATEST = "server-transfer", ("slimmed", "bounded")
_PROVIDERS = {"codex": "Codex", "claudeAgent": "Claude"}
_TRANSFER_METRICS = {
    "total_wire_bytes": "Total thread wire",
    "snapshot_wire_bytes": "Thread snapshot wire",
    "live_wire_bytes": "Live turn WebSocket wire",
    "live_decoded_bytes": "Live turn WebSocket decoded",
    "live_messages": "Live turn messages",
}

Pairs = Sequence[tuple[Row | None, Row]]


def comment_sections(compared: Compared) -> Iterator[str]:
    """A table for each checkout and each of T3's latest designs, or else for whatever there is."""
    designs: defaultdict[str, list[tuple[Row | None, Row]]] = defaultdict(list)
    for old, row in compared.pairs:
        if (
            row.study in ("transfer", _REAL)
            and row.metric in T3_METRICS
            and "provider" in row.params
        ):
            held = {name: value for name, value in row.params.items() if name != "provider"}
            designs[describe({"variant": row.variant, **held})].append((old, row))
    firsts = {name: pairs[0][1] for name, pairs in designs.items()}
    usual = [n for n, row in firsts.items() if row.study == _REAL or row.variant in _LATEST]
    for number, name in enumerate((usual or list(designs))[:4]):
        if number == 0:
            yield "## Thread transfer impact"
        yield from _transfer_section(name, designs[name], compared)


def transfer_tables(results: Results) -> Iterator[Table]:
    """For a report: each checkout's figures beside the model's."""
    predicted = {(r.variant, r.params.get("provider"), r.metric): r for r in results.predictions}
    rows = [row for row in results.rows if row.study == _REAL and row.metric in _TRANSFER_METRICS]
    for name in distinct(rows, "variant"):
        own = [row for row in rows if row.variant == name]
        models = [predicted.get((row.variant, row.params["provider"], row.metric)) for row in own]
        lines = [
            [*_labels(row), _amount(row.value, row), _amount(model.value if model else None, row)]
            for row, model in zip(own, models, strict=True)
        ]
        note = "The model has no figure for this generation."
        if design := next((model.params["design"] for model in models if model), None):
            note = (
                f"The model runs {design} on the events of T3's own test, which has no real agent "
                "adapter. The adapters store more, and Claude's reports each tool twice more."
            )
        header = ["Provider", "Metric", "Real sockets", "Our model"]
        yield Table(header, lines, numbers=(2, 3), title=str(name), note=note)


def _transfer_section(design: str, pairs: Pairs, compared: Compared) -> Iterator[str]:
    def rank(pair: tuple[Row | None, Row]) -> tuple[bool, str, int]:
        provider = str(pair[1].params["provider"])
        return provider != "codex", provider, list(_TRANSFER_METRICS).index(pair[1].metric)

    limited = sorted((pair for pair in pairs if pair[1].metric in _TRANSFER_METRICS), key=rank)
    if not all(_is_within(row) for _, row in limited):
        yield "❌ A metric is over its ceiling."
    elif pairs[0][1].series in compared.unchecked:
        yield "⚠️ Not checked: some of the baseline's metrics are missing."
    elif any(row.ceiling is not None for _, row in limited):
        yield "✅ Every metric is within its ceiling."
    if not any(old for old, _ in limited):
        yield "> There is no baseline from the same scenario."
    for old, row in limited:
        if old and None not in (old.ceiling, row.ceiling) and old.ceiling != row.ceiling:
            change = f"{_amount(old.ceiling, row)} to {_amount(row.ceiling, row)}"
            yield f"> The ceiling of {' '.join(_labels(row))} changed from {change}."
    header = ["Provider", "Metric", "Main baseline", "This PR", "Impact", "PR ceiling", ""]
    yield markdown_table(header, [_transfer_row(*pair) for pair in limited[:_MOST_ROWS]])
    decoded = [row for _, row in pairs if row.metric == "snapshot_decoded_bytes"][:_MOST_ROWS]
    sizes = ", ".join(f"{_labels(row)[0]} {_amount(row.value, row)}" for row in decoded)
    scenario = f" of {markdown_code(compared.scenario)}" if compared.scenario else ""
    scenario = ", on real sockets" if pairs[0][1].study == _REAL else scenario
    yield f"{markdown_code(design)}{scenario}." + (f" Decoded snapshots: {sizes}." if sizes else "")


def _transfer_row(old: Row | None, row: Row) -> list[str]:
    before, impact = old.value if old else None, "—"
    if before is not None and row.value is not None:
        sign = "+" if row.value > before else "−" if row.value < before else ""
        share = f" ({sign}{abs(row.value / before - 1):.1%})" if before else ""
        impact = f"{sign}{_amount(abs(row.value - before), row)}{share}"
    cells = _amount(before, row), _amount(row.value, row), impact, _amount(row.ceiling, row)
    mark = "✅" if _is_within(row) else "❌"
    return [*_labels(row), *cells, "" if row.ceiling is None else mark]


def _is_within(row: Row) -> bool:
    return row.ceiling is None or (row.value or 0) <= row.ceiling


def _labels(row: Row) -> tuple[str, str]:
    provider = str(row.params["provider"])
    return _PROVIDERS.get(provider) or markdown_code(provider), _TRANSFER_METRICS.get(
        row.metric, ""
    )


def _amount(value: float | None, row: Row) -> str:
    """In binary units, as T3's own comment has them."""
    if value is None:
        return "—"
    if row.unit != "bytes":
        return show(value)
    if value < 2**10:
        return f"{value:.0f} B"
    return f"{value / 2**10:.1f} KiB" if value < 2**20 else f"{value / 2**20:.2f} MiB"
