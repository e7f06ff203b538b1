"""What a metric is: its unit, its name in words, and how far it can be trusted."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from workbench.base.errors import unknown

Kind = Literal["exact", "heap", "time"]
Direction = Literal["lower", "higher"]

_LABELS = {
    "vm_steps": "SQLite VM steps",
    "wal_bytes": "WAL bytes",
    "json_bytes": "JSON bytes",
    "brotli_bytes": "Brotli bytes",
    "retained_bytes": "retained heap bytes",
    "peak_bytes": "peak heap bytes",
    "elapsed_ns": "time",
}


@dataclass(frozen=True)
class Metric:
    """An `exact` metric repeats from run to run, a `heap` size nearly, and a `time` never."""

    name: str
    unit: str = "count"  # `bytes` and `ns` are scaled for reading; any other is printed as it is
    kind: Kind = "exact"
    better: Direction = "lower"
    tolerance: float = 0  # the share by which an exact metric may differ between like runs

    def __post_init__(self) -> None:
        for what, choices in (("kind", get_args(Kind)), ("better", get_args(Direction))):
            if getattr(self, what) not in choices:
                raise unknown(f"`{what}` of metric {self.name}", getattr(self, what), choices)

    @classmethod
    def undeclared(cls, name: str) -> Self:
        """For a study or a file that does not say, the name decides."""
        kind: Kind = "exact"
        if name.endswith(("_ns", "_floors")):
            kind = "time"
        elif name.endswith(("retained_bytes", "peak_bytes")):
            kind = "heap"
        return cls(name, unit_of(name), kind, "higher" if name == "holds" else "lower")


def counts(names: str) -> list[Metric]:
    return [Metric(name) for name in names.split()]


def sizes(names: str, kind: Kind = "exact") -> list[Metric]:
    return [Metric(name, "bytes", kind) for name in names.split()]


# What the probes measure, which no study has to declare again.
_PROBED = (
    *counts("statements rows_read vm_steps commits failed_statements"),
    *sizes("bytes_read wal_bytes json_bytes gzip_bytes brotli_bytes"),
    *sizes("retained_bytes peak_bytes", "heap"),
    Metric("pages_touched", tolerance=0.1),  # random keys shape a B-tree differently each time
    Metric("elapsed_ns", "ns", "time"),
    # Nearly any edit adds or removes a few calls, and a library's caches move more.
    Metric("calls", tolerance=0.05),
    Metric("dependency_calls", tolerance=0.1),
)
PROBED = {each.name: each for each in _PROBED}
COMPRESSED = ("socket_bytes", "wire_bytes", "gzip_bytes")  # how the names of such sizes end


def recorded_metric(name: str) -> Metric:
    """Of someone's program, whose random keys decide how many pages a commit writes."""
    metric = PROBED.get(name) or Metric.undeclared(name)
    return replace(metric, tolerance=0.15) if name == "wal_bytes" else metric


def unit_of(metric: str) -> str:
    """Of a parameter, a column or an undeclared metric, by its name."""
    if "_per_" in metric or metric.endswith("_floors"):
        return "ratio"
    if metric.endswith("_ns"):
        return "ns"
    return "bytes" if re.search("(^|_)bytes($|_)", metric) else "count"


def label(name: str) -> str:
    """A metric or a parameter, in words."""
    return _LABELS.get(name, name.replace("_", " "))


def show_setting(value: object) -> str:
    """A parameter's value as `--set` takes it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
