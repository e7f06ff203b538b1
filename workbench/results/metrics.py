"""What a metric's name says about it: its unit, how far it can be trusted, and how to print it."""

import re
from typing import Literal

Kind = Literal["exact", "heap", "time"]

CARRIES_OVER: dict[Kind, str] = {
    "exact": "Exact count; carries over to T3's Node server.",
    "heap": "Python's heap; does not carry over to Node.",
    "time": "Python's time on this machine; does not carry over to Node.",
}

_LABELS = {
    "scans": "whole-thread reads",
    "vm_steps": "SQLite VM steps",
    "wal_bytes": "WAL bytes",
    "json_bytes": "JSON bytes",
    "rpc_bytes": "RPC JSON bytes",
    "brotli_bytes": "Brotli bytes",
    "retained_bytes": "retained heap bytes",
    "peak_bytes": "peak heap bytes",
    "elapsed_ns": "time",
    "burst": "events per burst",
    "message_bytes": "bytes of text",
    "wal_bytes_per_byte": "WAL bytes per byte",
}
_SCALES = {
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
    "ns": ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns")),
}


def kind_of(metric: str) -> Kind:
    if metric.endswith(("_ns", "_floors")):
        return "time"
    return "heap" if metric.endswith(("retained_bytes", "peak_bytes")) else "exact"


def unit_of(metric: str) -> str:
    if "_per_" in metric or metric.endswith("_floors"):
        return "ratio"
    if metric.endswith("_ns"):
        return "ns"
    return "bytes" if re.search("(^|_)bytes($|_)", metric) else "count"


def label(name: str) -> str:
    """A metric or a parameter, in words."""
    return _LABELS.get(name, name.replace("_", " "))


def show(value: float | None, unit: str = "count") -> str:
    """Counts in full; sizes and times to three figures, in decimal units."""
    if value is None:
        return "missing"
    if unit in _SCALES:
        rounded = float(f"{value:.3g}")
        factor, suffix = next(
            (scale for scale in _SCALES[unit] if abs(rounded) >= scale[0]), _SCALES[unit][-1]
        )
        return f"{rounded / factor:g} {suffix}"
    return f"{value:,.0f}" if value % 1 == 0 or abs(value) >= 100 else f"{value:.3g}"


def show_change(before: float, after: float, unit: str = "count") -> str:
    """Such as `5.9 kB → 5.92 kB, +17 B (+0.3%)`."""
    sign = "+" if after > before else "−" if after < before else ""
    share = f" ({sign}{abs(after / before - 1):,.1%})" if before else ""
    ends = f"{show(before, unit)} → {show(after, unit)}"
    return f"{ends}, {sign}{show(abs(after - before), unit)}{share}"


def show_setting(value: object) -> str:
    """A parameter's value as `--set` takes it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
