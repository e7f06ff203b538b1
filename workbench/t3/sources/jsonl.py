"""Reads a JSON Lines event log, one line at a time."""

import gzip
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path

from workbench.place import Place
from workbench.t3.pipeline.transport import jsontext
from workbench.t3.pipeline.transport.shapes import fields
from workbench.t3.pipeline.v1.events import Envelope, from_json
from workbench.t3.pipeline.v2 import events as v2
from workbench.t3.sources.entry import MAX_EVENT_BYTES, TOO_LARGE, Entry


class JsonLines:
    unit = "B"

    def __init__(self, path: Path, *, gzipped: bool) -> None:
        self._path, self._gzipped = path, gzipped
        self.size = path.stat().st_size

    def read(self, place: Place, reached: Callable[[int], object]) -> Iterator[Entry]:
        return map(entry_of, self.lines(place, reached))

    def lines(self, place: Place, reached: Callable[[int], object]) -> Iterator[bytes]:
        """Those that are not blank."""
        place.unit, place.number = "line", 1
        with self._path.open("rb") as file:
            # Binary lines end at LF only. Text mode would also split inside events, at a lone CR.
            stream = gzip.GzipFile(fileobj=file) if self._gzipped else file
            while line := stream.readline(MAX_EVENT_BYTES + 1):
                if len(line) > MAX_EVENT_BYTES:
                    raise place.error(TOO_LARGE)
                if line.removeprefix(BOM_UTF8).strip():
                    yield line
                place.number += 1
                if place.number % 200 == 0:
                    reached(file.tell())


def entry_of(line: bytes) -> Entry:
    value = jsontext.parse(line.decode("utf-8-sig"))
    if not isinstance(value, dict) or "sequence" not in value:
        raise ValueError("not a T3 event: expected a JSON object with a sequence")
    if isinstance(value.get("event"), dict):
        unknown = value.keys() - fields(v2.Stored).keys()
        unknown |= value["event"].keys() - fields(v2.Envelope).keys()
        return Entry(v2.from_json(value), len(line), frozenset(unknown))
    return Entry(from_json(value), len(line), frozenset(value.keys() - fields(Envelope).keys()))
