"""Stand-ins for ids, texts and numbers, of the same size in JSON."""

import random
import string
from collections import Counter
from functools import cache
from hashlib import blake2b, shake_256

from workbench.t3.pipeline.transport.jsontext import encode, stringify
from workbench.t3.workloads.text import Text

_BLOCK, _CORPUS = 256, 2**20
_SHORTEST_HASH = 16  # a shorter one could give two ids the same stand-in
_TWO_BYTE_ESCAPES = b'"\\\b\f\n\r\t'
_SIX_BYTE_ESCAPES = bytes(set(range(32)) - set(_TWO_BYTE_ESCAPES))
# JavaScript prints no whole number with more than 21 digits.
_LONG_NUMBERS = {
    len(stringify(n)): n for n in (s * 10.0**e / 7 for s in (1, -1) for e in range(-110, 0))
}


class Filler:
    """Equal values get equal stand-ins. Without the secret, a guess cannot be checked."""

    def __init__(self, secret: bytes) -> None:
        self._secret = blake2b(secret, digest_size=32).digest()
        self._short_names: dict[str, str] = {}
        self._taken: Counter[int] = Counter()

    def name(self, original: str) -> str:
        """For an id or a key: different ones stay different."""
        quoted = encode(original)
        size = len(quoted) - 2
        if size >= _SHORTEST_HASH:
            return shake_256(self._secret + quoted).hexdigest(size // 2 + 1)[:size]
        if original not in self._short_names:
            number, letters = self._taken[size], ""
            self._taken[size] += 1
            for _ in range(size):
                number, digit = divmod(number, 26)
                letters += string.ascii_uppercase[digit]
            self._short_names[original] = letters + str(number or "")
        return self._short_names[original]

    def text(self, original: str, salt: str = "") -> str:
        """Prose with as many escapes. A text that extends another still does, block by block."""
        raw = original.encode(errors="backslashreplace")
        so_far, blocks = blake2b(salt.encode(), key=self._secret, digest_size=8), []
        for start in range(0, len(raw), _BLOCK):
            so_far.update(block := raw[start : start + _BLOCK])
            offset = int.from_bytes(so_far.digest()) % _CORPUS
            filled = bytearray(_corpus()[offset : offset + len(block)])
            escapes = b"\n" * _count(block, _TWO_BYTE_ESCAPES)
            if escapes := escapes + b"\x01" * _count(block, _SIX_BYTE_ESCAPES):
                step = len(block) // len(escapes)
                filled[step // 2 : step * len(escapes) : step] = escapes
            blocks.append(filled)
        prose = bytearray().join(blocks)
        for end in (0, -1) if prose else ():  # so that trimming finds nothing to remove
            prose[end] = {ord(" "): ord("."), ord("\n"): ord('"')}.get(prose[end], prose[end])
        return prose.decode()


def blank(original: str) -> str:
    breaks = sum(map(original.count, "\n\r\t"))
    return "\n" * breaks + " " * (len(encode(original)) - len('""') - 2 * breaks)


def number(original: float) -> float:
    digits = len(stringify(original))
    return _LONG_NUMBERS.get(digits) or (int("1".ljust(digits, "0")) if digits > 1 else 0)


def _count(block: bytes, wanted: bytes) -> int:
    return len(block) - len(block.translate(None, wanted))


@cache
def _corpus() -> bytes:
    return Text(random.Random("scrub")).prose(_CORPUS + _BLOCK).replace("\n", " ").encode()
