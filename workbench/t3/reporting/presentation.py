"""What T3's figures are called, and what may be concluded from them."""

from collections.abc import Mapping

from workbench.results.row import Row

# The three headline studies lead. Any study that is not named here follows these.
STUDY_ORDER = """delta-cost snapshot-size retained-memory event-cost delivery parity transfer
    v2-wire reconnect streamed-answer uptime startup background incidents invariants
    server-delta server-turn server-open server-memory""".split()
LABELS = {
    "scans": "whole-thread reads",
    "heap_bytes": "V8 heap bytes",
    "heap_growth_bytes": "V8 heap bytes added",
    "rpc_bytes": "RPC JSON bytes",
    "shelved_bytes": "bytes in temporary tables",
    "projections_loaded": "whole threads loaded",
    "total_wire_bytes": "bytes on the wire",
    "history": "items in a thread",
    "burst": "events per burst",
    "message_bytes": "bytes of text",
    "wal_bytes_per_byte": "WAL bytes per byte",
}
# For the same events, the conformance tests find these equal to what T3's own code sent.
_CHECKED = {
    "snapshot-size": ("json_bytes", "gzip_bytes"),
    "transfer": ("snapshot_decoded_bytes", "live_decoded_bytes"),
    "v2-wire": ("object_bytes", "rpc_bytes"),
}
_UNCHECKED = {
    "exact": "Exact in our model; T3's own server may differ.",
    "heap": "Python's heap; does not carry over to Node.",
    "time": "Python's time on this machine; does not carry over to Node.",
}
_SCENARIO_SIZES = """historyTurns historyCommandToolsPerTurn historyMcpResultBytes
    measuredCommandTools measuredMcpResultBytes""".split()


def trust(row: Row) -> str:
    if row.metric in _CHECKED.get(row.study, ()):
        return "Exact size; carries over to T3's server, given the same events."
    if not row.study.startswith("server-"):
        return _UNCHECKED[row.kind]
    repeats = f"; repeats within {row.tolerance * 100:g}%" if row.tolerance else ""
    return f"Measured on T3's real server{repeats}."


def is_over_by_design(row: Row) -> bool:
    """These wires send tool output, to show what T3's transfer ceilings prevent."""
    return row.variant in ("raw", "windowed")


def scenario_text(scenario: Mapping[str, object]) -> str:
    return f"{scenario['id']} ({', '.join(f'{key}={scenario[key]}' for key in _SCENARIO_SIZES)})"
