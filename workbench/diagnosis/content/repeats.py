"""Content that was stored before. Only so much is remembered, and mostly as digests."""

import marshal
from collections import deque

SHORTEST = 256  # a shorter repeat would cost about as much to refer to
_MOST_DIGESTS, _RECENT_BLOBS, _COMPARED_BYTES, _PROBES, _PROBE_BYTES = 200_000, 12, 2**17, 16, 32


class Repeats:
    """Each method gives the repeated bytes of the `weight` values that this one stands for."""

    def __init__(self) -> None:
        self._strings: dict[int, tuple[int, int, int, float]] = {}
        self._structures: set[int] = set()
        self._blobs: deque[bytes] = deque(maxlen=_RECENT_BLOBS)

    def string(self, text: str | bytes, size: int, weight: float) -> float:
        """It is repeated as far as it extends, or equals, an earlier one.

        `size` is its length, unless `text` is only the start of a huge one.
        """
        start = hash(text[:SHORTEST])
        length, digest, earlier_size, owed = self._strings.get(start, (0, 0, 0, 0))
        repeats = bool(length) and hash(text[:length]) == digest
        if length or len(self._strings) < _MOST_DIGESTS:
            # The first of them stood for others too, which count once they are known to repeat.
            others = 0 if repeats else size * max(weight - 1, 0)
            self._strings[start] = len(text), hash(text), size, others
        return min(earlier_size, size) * weight + owed if repeats else 0

    def structure(self, value: object, size: int, weight: float) -> float:
        """A list or an object, which may consist of short strings alone."""
        digest = hash(marshal.dumps(value, 2))  # type: ignore[arg-type]
        if digest in self._structures:
            return size * weight
        if len(self._structures) < _MOST_DIGESTS:
            self._structures.add(digest)
        return 0

    def blob(self, data: bytes, weight: float) -> float:
        """One that is mostly the same as a recent one, such as a snapshot with a new header."""
        head = data[:_COMPARED_BYTES]
        starts = (place * (len(head) - _PROBE_BYTES) // (_PROBES - 1) for place in range(_PROBES))
        probes = [head[start : start + _PROBE_BYTES] for start in starts]
        near = (each for each in self._blobs if probes[4] in each or probes[7] in each)
        share = max((sum(probe in each for probe in probes) for each in near), default=0) / _PROBES
        self._blobs.append(head)
        alike = share * len(data) * weight if share >= 0.5 else 0
        return max(alike, self.string(data, len(data), weight))
