"""The file in which T3's own CI reports a thread's transfer sizes, as results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import with_config
from typing_extensions import TypedDict

from workbench.results.document import Document, scenario_key
from workbench.results.row import Row
from workbench.t3.reporting.presentation import scenario_text
from workbench.validation import CLOSED, Text, complaint, format_version, such_that, validated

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


def import_results(root: dict[str, Any], path: Path) -> Document | None:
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
    return Document(tuple(rows), {scenario_key("transfer"): scenario_text(file["scenario"])})
