"""What one pass over a log counted, and what is worth saying about it."""

from collections import Counter
from dataclasses import dataclass, field

from workbench.sqlite.values import is_known_name
from workbench.t3.pipeline.generations import is_known
from workbench.t3.pipeline.transport.shapes import unknown_fields
from workbench.t3.pipeline.v1.payloads import PAYLOADS
from workbench.t3.sources.entry import Entry
from workbench.text import some

_MOST_NAMES_SHOWN = 8


@dataclass
class Tally:
    events: int = 0
    head: int = 0
    missing_sequences: int = 0
    unknown_types: Counter[str] = field(default_factory=Counter)
    unknown_fields: Counter[str] = field(default_factory=Counter)
    unknown_envelope_fields: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry) -> None:
        event = entry.event
        self.events += 1
        self.missing_sequences += event.sequence - self.head - 1
        self.head = event.sequence
        for name in sorted(entry.unknown_envelope_fields):
            self.unknown_envelope_fields[name] += 1
        if not is_known(event):
            self.unknown_types[event.type] += 1
        elif not event.is_v2:  # whose entities are open-ended
            for path in unknown_fields(PAYLOADS[event.type], event.payload):
                self.unknown_fields[f"{event.type} {path}"] += 1

    def remarks(self) -> list[str]:
        remarks = [
            f"{what}: {_listing(counts)}."
            for what, counts in (
                (
                    "Unknown event types, kept in the log and projected to nothing",
                    self.unknown_types,
                ),
                ("Unknown payload fields, kept in the log", self.unknown_fields),
                ("Unknown envelope fields, which have no column", self.unknown_envelope_fields),
            )
            if counts
        ]
        if self.missing_sequences:
            remarks.append(
                f"{self.missing_sequences:,} sequences up to {self.head:,} hold no event."
            )
        return remarks


def _listing(counts: Counter[str]) -> str:
    masked: Counter[str] = Counter()
    for name, count in counts.items():
        masked[" ".join(map(_masked, name.split(" ", 1)))] += count
    shown = [f"{name[:80]!r} × {count:,}" for name, count in masked.most_common()]
    return some(shown, _MOST_NAMES_SHOWN)


def _masked(name: str) -> str:
    """A key or a type that T3 does not define may be somebody's word."""
    if name in PAYLOADS:
        return name
    return ".".join(part if is_known_name(part) else "*" for part in name.split(".", 8))
