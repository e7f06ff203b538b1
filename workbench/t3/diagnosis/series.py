"""Amplification: how many events, and bytes, it took to store one message, call or record."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from workbench.t3.diagnosis.subjects import Subject

_MOST_OPEN = 100_000
_LEAST_UPDATES, _LEAST_AMPLIFICATION = 8, 4


@dataclass(slots=True)
class Series:
    subject: Subject
    thread: bytes
    first: int
    last: int = 0
    events: int = 0
    stored_bytes: int = 0
    content_bytes: int = 0  # a message's text, or else the largest update
    rewritten_bytes: int = 0  # calculated, not measured: the text so far, summed over its deltas


@dataclass
class Family:
    """The series of one subject, added up."""

    series: int = 0
    events: int = 0
    stored_bytes: int = 0
    content_bytes: int = 0
    rewritten_bytes: int = 0
    members: dict[str, Series] = field(default_factory=dict)  # the worst by each measure

    def add(self, series: Series) -> None:
        self.series += 1
        self.content_bytes += series.content_bytes
        for measure in ("events", "stored_bytes", "rewritten_bytes"):
            value = getattr(series, measure)
            setattr(self, measure, getattr(self, measure) + value)
            if value > getattr(self.members.get(measure), measure, -1):
                self.members[measure] = series


class Amplification:
    def __init__(self) -> None:
        self.streamed = Family()  # v1 messages, which deltas add to
        self.superseded: defaultdict[Subject, Family] = defaultdict(Family)  # each update is whole
        self._open: dict[Hashable, Series] = {}

    def add(
        self, subject: Subject, thread: bytes, key: Hashable, sequence: int, size: int, text: object
    ) -> None:
        key, ends = (thread, key), subject[1] == "tool.completed"
        if (series := self._open.get(key)) is None:
            if ends:
                return
            if len(self._open) >= _MOST_OPEN:
                self.close(before=sorted(s.last for s in self._open.values())[_MOST_OPEN // 2])
            series = self._open[key] = Series(subject, thread, sequence)
        series.last = sequence
        series.events += 1
        series.stored_bytes += size
        if series.subject[1] != "delta":
            series.content_bytes = max(series.content_bytes, size)
        elif subject[1] == "delta" and type(text) is str:
            series.content_bytes += len(text)
            series.rewritten_bytes += series.content_bytes
        else:
            ends = True
        if ends:
            self._retire(self._open.pop(key))

    def close(self, before: float = float("inf")) -> None:
        for key in [key for key, series in self._open.items() if series.last < before]:
            self._retire(self._open.pop(key))

    def _retire(self, series: Series) -> None:
        if series.subject[1] == "delta":
            self.streamed.add(series)
        elif (
            series.events >= _LEAST_UPDATES
            and series.stored_bytes >= _LEAST_AMPLIFICATION * series.content_bytes
        ):
            self.superseded[series.subject].add(series)
