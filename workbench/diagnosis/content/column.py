"""What one column's values are made of."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.diagnosis.content.huge import HUGE_BYTES, split_huge
from workbench.diagnosis.content.paths import Node, Path, Paths
from workbench.diagnosis.content.repeats import SHORTEST, Repeats
from workbench.diagnosis.content.sharing import Sharing, Unshared
from workbench.diagnosis.content.splitting import Split, is_escaped
from workbench.diagnosis.names import IsField

_LIKE_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=[\[{])")
_NOT_TEXT = re.compile("[\0-\x08\ufffd]")


class Band(NamedTuple):
    """The values within a factor of two of one size."""

    values: float
    bytes: float
    paths: dict[Path, float]

    @property
    def size(self) -> float:
        return self.bytes / self.values


@dataclass(frozen=True)
class Column:
    """Where rows were sampled, these are estimates. Bytes outside JSON have the empty path."""

    bands: list[Band]  # smallest first
    repeated: dict[Path, float]
    repeating_values: float
    unshared: Unshared
    binary_bytes: float
    is_field: IsField
    paths: dict[Path, float] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for band in self.bands:
            for path, size in band.paths.items():
                self.paths[path] = self.paths.get(path, 0) + size

    @property
    def values(self) -> float:
        return sum(band.values for band in self.bands)

    @property
    def usual_size(self) -> float:
        """About the median."""
        left = self.values / 2
        return next((each.size for each in self.bands if (left := left - each.values) <= 0), 0)


class ColumnReader:
    def __init__(self, paths: Paths) -> None:
        self._paths, self._repeats, self._sharing = paths, Repeats(), Sharing()
        self._values: defaultdict[int, float] = defaultdict(float)
        self._parts: defaultdict[int, defaultdict[Node, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._repeated: defaultdict[Node, float] = defaultdict(float)
        self._repeating_values = self._binary_bytes = 0.0

    def add(self, raw: bytes, weight: float) -> Any:
        """Returns the value if it is JSON. At no weight, it is only remembered as seen."""
        root, size = self._paths.root, len(raw)
        value, split = self._as_json(raw, weight)
        parts, repeated = (split.parts, split.repeated) if split else ({root: 1}, {})
        if not split and size >= SHORTEST:
            repeated = {root: self._repeated_in_plain(raw, weight)}
        if not weight:
            return None
        band, scale = size.bit_length(), weight * size / sum(parts.values())
        self._values[band] += weight
        tally = self._parts[band]
        for node, part in parts.items():
            tally[node] += part * scale
        for node, again in repeated.items():
            self._repeated[node] += again
        self._repeating_values += weight if any(repeated.values()) else 0
        if type(value) is dict:
            self._sharing.add(value, size, weight)
        return value

    def finish(self, exact_bytes: int, *, is_sampled: bool) -> Column:
        """A sample's estimates are scaled so that they add up to what was counted."""
        estimated = sum(sum(parts.values()) for parts in self._parts.values())
        scale = exact_bytes / estimated if is_sampled and estimated else 1

        def folded(parts: dict[Node, float]) -> dict[Path, float]:
            return {path: size * scale for path, size in self._paths.folded(parts).items()}

        bands = [
            Band(self._values[band] * scale, sum(parts.values()) * scale, folded(parts))
            for band, parts in sorted(self._parts.items())
        ]
        return Column(
            bands,
            folded(self._repeated),
            self._repeating_values,
            self._sharing.unshared(),
            self._binary_bytes * scale,
            self._paths.is_field,
        )

    def _as_json(self, raw: bytes, weight: float) -> tuple[Any, Split | None]:
        if not (start := _LIKE_JSON.match(raw)):
            return None, None
        split = Split(
            self._paths, self._repeats, weight, is_escaped=is_escaped(raw), structures=True
        )
        try:
            if len(raw) >= HUGE_BYTES:
                return split_huge(raw, split, start.end()), split
            value = json.loads(raw[start.end() :].decode("latin-1"))
            split.add(value, self._paths.root)
        except (ValueError, RecursionError):
            return None, None
        return value, split

    def _repeated_in_plain(self, raw: bytes, weight: float) -> float:
        if _NOT_TEXT.search(raw[:SHORTEST].decode(errors="replace")[:-1]):
            self._binary_bytes += weight * len(raw)
            return self._repeats.blob(raw, weight)
        return self._repeats.string(raw, len(raw), weight)
