"""Other tools' files as results: pytest-benchmark's JSON, and T3's transfer result."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from workbench.results import document
from workbench.results.checked import Node, read_json
from workbench.results.document import Document
from workbench.results.metrics import unit_of
from workbench.results.row import Row, Setting, describe, is_size

# T3's key for each of our metrics. The last has no ceiling.
T3_METRICS = {
    "total_wire_bytes": "totalWireBytes",
    "snapshot_wire_bytes": "threadSnapshotWireBytes",
    "live_wire_bytes": "measuredTurnWebSocketWireBytes",
    "live_decoded_bytes": "measuredTurnWebSocketDecodedBytes",
    "live_messages": "measuredTurnWebSocketMessages",
    "snapshot_decoded_bytes": "threadSnapshotDecodedBytes",
}
_T3_SCENARIO = (
    *("historyTurns", "historyCommandToolsPerTurn", "historyMcpResultBytes"),
    *("measuredCommandTools", "measuredMcpResultBytes"),
)
_T3_LARGEST_FILE, _T3_LARGEST_NUMBER = 64 * 1024, 10**9


def read_results(path: Path) -> Document:
    root = read_json(path)
    if "schemaVersion" in root:
        if path.stat().st_size >= _T3_LARGEST_FILE:
            raise root.error("of a T3 result file must be under 64 KiB")
        return _from_t3(root)
    return _from_pytest_benchmark(root) if "benchmarks" in root else document.parse(root)


def scenario_key(study: str) -> str:
    return f"{study} scenario"


def scenario_text(scenario: Mapping[str, Setting]) -> str:
    return f"{scenario['id']} ({describe({key: scenario[key] for key in _T3_SCENARIO})})"


def _from_t3(root: Node) -> Document:
    root.format("schemaVersion", 1)
    scenario = root.only("schemaVersion", "scenario", "providers").get("scenario")
    sizes = {key: _bounded(scenario.only("id", *_T3_SCENARIO).get(key)) for key in _T3_SCENARIO}
    limited, rows = list(T3_METRICS.values())[:-1], []
    for provider, node in root.get("providers").items():
        observed = node.only("observed", "ceiling").get("observed").only(*T3_METRICS.values())
        ceilings = {key: _bounded(node.get("ceiling").only(*limited).get(key)) for key in limited}
        point = {"provider": provider, "generation": "v1"}
        for metric, key in T3_METRICS.items():
            value, unit = _bounded(observed.get(key)), unit_of(metric)
            rows.append(
                Row("transfer", "slimmed", point, metric, value, unit, ceiling=ceilings.get(key))
            )
    text = scenario_text({"id": scenario.get("id").text(), **sizes})
    return Document(tuple(rows), {scenario_key("transfer"): text})


def _bounded(node: Node) -> int:
    if not 0 <= node.of(int) <= _T3_LARGEST_NUMBER:
        raise node.error(f"must be between 0 and {_T3_LARGEST_NUMBER:,}")
    return node.of(int)


def _from_pytest_benchmark(root: Node) -> Document:
    """A test function is a study. Its parameter named `variant`, if any, is the variant."""
    benchmarks = list(root.get("benchmarks"))
    repeats = Counter(repr(_identity(node)) for node in benchmarks)
    rows = [
        row
        for node in benchmarks
        for row in _benchmark_rows(node, *_identity(node, by_id=repeats[repr(_identity(node))] > 1))
    ]
    machine, commit = root.get("machine_info", {}), root.get("commit_info", {})
    found = {
        "python": machine.get("python_version", None),
        **{name: machine.get(f"{name}_version", None) for name in ("sqlite", "zlib")},
        "revision": commit.get("id", None),
        "committed_at": commit.get("time", None),
    }
    return Document(tuple(rows), {key: node.text() for key, node in found.items() if node.value})


def _identity(node: Node, *, by_id: bool = False) -> tuple[str, str, dict[str, Setting]]:
    test, _, case = node.get("fullname").text().partition("[")
    given = dict(node.get("params").items()) if node.get("params", None).value else {}
    plain = all(
        isinstance(each.value, Setting) and not str(each.value).startswith("UNSERIALIZABLE")
        for each in given.values()
    )
    if by_id or not plain or not given:
        return test, "default", {"case": case.removesuffix("]")} if case else {}
    params = {name: each.setting() for name, each in given.items()}
    return test, str(params.pop("variant", "default")), params


def _benchmark_rows(
    node: Node, test: str, variant: str, params: dict[str, Setting]
) -> Iterator[Row]:
    stats, extra = node.get("stats"), node.get("extra_info", {})
    samples = tuple(each.number() * 1e9 for each in stats.get("data", []))
    yield Row(
        test, variant, params, "elapsed_ns", stats.get("median").number() * 1e9, "ns", samples
    )
    for metric, value in extra.items():
        if str(value.value).startswith("UNSERIALIZABLE"):
            raise value.error("could not be saved by pytest-benchmark; pass it through int()")
        if is_size(value.value) and metric != "elapsed_ns":
            parts = extra.get(f"{metric}_causes", {}).items()
            causes = {name: part.number() for name, part in parts}
            yield Row(test, variant, params, metric, value.number(), unit_of(metric), causes=causes)
