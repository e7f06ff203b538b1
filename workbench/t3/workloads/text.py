"""Seeded text that gzips about five times, as real snapshots do.

Repeated filler compresses hundreds of times over and would make every wire look cheap.
"""

import random
import struct
from functools import cache
from itertools import cycle
from operator import getitem

_WORDS = """
    the a to of and in is it that for this with not now so we then before after when which each
    cache request handler session worker queue buffer index parser config schema module route
    token cursor retry timeout branch commit socket record layout filter query result error
    reads writes returns calls keeps drops checks fails passes updates builds loads sends closes
    stale empty missing pending nested shared default async invalid unused first last new old
""".split()
_NOUNS = _WORDS[22:49]
_STEMS, _TAILS = 1500, 20_000


class Text:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    def prose(self, size: int) -> str:
        """Exactly `size` ASCII characters of sentences."""
        return self._fill(size, _pool("prose")).strip().ljust(size, ".")

    def output(self, size: int) -> str:
        """Exactly `size` ASCII characters of test runs, search hits and log lines."""
        return self._fill(size, _pool("output"))

    def digests(self, size: int) -> str:
        """Exactly `size` characters of lines with a hash in each, as in T3's transfer fixtures."""
        bits = self._rng.getrandbits
        lines = (
            f"{line:06} src/{_NOUNS[line % 17]}/index.py operation=verify-projection-state "
            f"cursor={bits(32)} digest={bits(128):032x} status=completed\n"
            for line in range(1, size // 100 + 2)
        )
        return "".join(lines)[:size]

    def path(self) -> str:
        return _path(self._rng)

    def command(self) -> str:
        tool = self._rng.choice(("rg -n", "cat", "pytest -q", "git diff", "sed -n 1,120p"))
        return f"{tool} {self.path()}"

    def _fill(self, size: int, pool: tuple[list[str], list[str]]) -> str:
        text = ""
        while len(text) < size:
            count = (size - len(text)) // 48 + 1
            draws = struct.unpack(f"<{2 * count}H", self._rng.randbytes(4 * count))
            text += "".join(map(getitem, cycle(pool), draws))  # a stem, a tail, a stem
        return text[:size]


@cache
def _pool(kind: str) -> tuple[list[str], list[str]]:
    """Beginnings and endings of lines, as tables that any 16-bit number indexes."""
    rng = random.Random(kind)
    stem, tail = (_clause, _sentence_end) if kind == "prose" else (_log_stem, _log_tail)
    return (
        _zipf(rng, [stem(rng) for _ in range(_STEMS)]),
        _zipf(rng, [tail(rng) for _ in range(_TAILS)]),
    )


def _zipf(rng: random.Random, pieces: list[str]) -> list[str]:
    """A few pieces are common and most are rare, like words."""
    return rng.choices(pieces, [rank**-0.8 for rank in range(1, len(pieces) + 1)], k=2**16)


def _pick(rng: random.Random, words: list[str]) -> str:
    """What `rng.choices` would draw, without its checks."""
    return words[int(rng.random() * len(words))]


def _path(rng: random.Random) -> str:
    return f"src/{_pick(rng, _NOUNS)}/{_pick(rng, _NOUNS)}_{_pick(rng, _NOUNS)}.py"


def _clause(rng: random.Random) -> str:
    return " ".join(rng.choices(_WORDS, k=rng.randint(5, 9))).capitalize()


def _sentence_end(rng: random.Random) -> str:
    return f" {_pick(rng, _WORDS)} {_pick(rng, _WORDS)}." + rng.choice("     \n")


def _log_stem(rng: random.Random) -> str:
    form = rng.choice(
        (
            "tests/test_{0}.py::test_{1}_{2} PASSED",
            "{path}:    {0} = self.{1}.{2}(",
            "INFO  [{0}] {1} {2} finished in",
            '  File "{path}", in {0}_{1}, line',
        )
    )
    return form.format(*rng.choices(_NOUNS, k=3), path=_path(rng))


def _log_tail(rng: random.Random) -> str:
    return f" {rng.choice(_NOUNS)} {rng.getrandbits(24):x}\n"
