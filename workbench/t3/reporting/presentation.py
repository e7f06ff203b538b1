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
    "burst": "events per burst",
    "message_bytes": "bytes of text",
    "wal_bytes_per_byte": "WAL bytes per byte",
}
_CARRIES_OVER = {
    "exact": "Exact count; carries over to T3's Node server.",
    "heap": "Python's heap; does not carry over to Node.",
    "time": "Python's time on this machine; does not carry over to Node.",
}
_SCENARIO_SIZES = """historyTurns historyCommandToolsPerTurn historyMcpResultBytes
    measuredCommandTools measuredMcpResultBytes""".split()


def trust(row: Row) -> str:
    if not row.study.startswith("server-"):
        return _CARRIES_OVER[row.kind]
    repeats = f"; repeats within {row.tolerance * 100:g}%" if row.tolerance else ""
    return f"Measured on T3's real server{repeats}."


def is_over_by_design(row: Row) -> bool:
    """These wires send tool output, to show what T3's transfer ceilings prevent."""
    return row.variant in ("raw", "windowed")


def scenario_text(scenario: Mapping[str, object]) -> str:
    return f"{scenario['id']} ({', '.join(f'{key}={scenario[key]}' for key in _SCENARIO_SIZES)})"
