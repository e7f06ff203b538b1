"""Whatever text a diagnosis takes from a trace passes through here, and loses its content."""

import re
import textwrap
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

from workbench.base.text import show
from workbench.sqlite.fingerprint import abbreviate, fingerprint
from workbench.sqlite.text import Token, replaced, tokens, verb_of
from workbench.sqlite.values import is_known_name, is_word_of_code, words_in

UNNAMED, NOT_SQL = "(unnamed)", "(unreadable SQL)"
_OWN_WORDS = ("unnamed", "WebSocket", "T3", "claude", "grok", "cloudflared")
_VERBS_IN_NAMES = ("mark", "grant")  # which alone could be somebody
_LONGEST_NAME, _LONGEST_LABEL = 100, 84
# A slash belongs to a path, except after the packages whose own span names have one.
_PACKAGE = re.compile(r"(?:effect-[a-z-]{1,24}|ssh|McpServer)/(?=[A-Za-z]+\.[A-Za-z])")
_CODE = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)
_HUMP = re.compile(r"[A-Z]{1,6}(?![a-z])|[A-Z]?[a-z]{1,20}|\d+")
_HEX = re.compile(r"(?i)(?<![a-z\d])(?:[a-f\d]{8}-[a-f\d]{4}|[a-f\d]{12})")
_FILE = re.compile(r"\.(?:[cm]?[jt]sx?|py|rs|go|md|txt|jsonl?|ya?ml|toml|env|pem|sqlite|png|pdf)$")
_DETAIL = re.compile(r" (?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b|(?<=^Migrator) \d{1,4}(?=_)")

_CUT = "…[truncated]"
_VERBS = """SELECT INSERT UPDATE DELETE REPLACE WITH CREATE DROP ALTER PRAGMA BEGIN COMMIT END
    ROLLBACK SAVEPOINT RELEASE VACUUM ANALYZE REINDEX ATTACH DETACH EXPLAIN VALUES""".split()
_MINUTE_NS = 60 * 10**9


@lru_cache(maxsize=4096)
def operation_name(name: str) -> str:
    """The part of a span's name that reads as a name in code. `*` stands for the rest."""
    name = name[:_LONGEST_NAME]
    package = found[0] if (found := _PACKAGE.match(name)) else ""
    if not (code := _CODE.match(name, len(package))):
        return UNNAMED
    kept, rest = _leading_words(code[0]), name[code.end() :]
    if kept == code[0] and (detail := _DETAIL.match(name, code.end())):
        return package + kept + detail[0] + (" *" if name[detail.end() :] else "")
    is_plain_word = re.fullmatch("[A-Za-z][a-z]*", kept)
    starts_prose_or_path = is_plain_word and re.match(r"[/\\@]|:[/\\]|[ ,']+[^\W\d]", rest)
    if not kept or starts_prose_or_path or _FILE.search(kept) or rest.startswith("@"):
        return UNNAMED
    return package + kept + ("*" if kept != code[0] else " *" if rest else "")


def _leading_words(code: str) -> str:
    end = found.start() if (found := _HEX.search(code)) else len(code)
    for part in re.finditer(r"[^._-]+", code[:end]):
        if not _is_words(part[0]):
            return code[: part.start()]
    return code[:end]


def _is_words(part: str) -> bool:
    """Names such as `EventSinkV2` have long humps and hardly a digit. Ids and tokens do not."""
    humps = _HUMP.findall(part)
    numbers = [each for each in humps if each.isdigit()]
    if part[0].isdigit() or len(numbers) > 1 or any(len(each) > 2 for each in numbers):
        return False
    if part.isupper() or part.islower():
        return len(part) <= (6 if part.isupper() else 20)
    return len(part) >= 3 * (len(humps) - len(numbers) - 1)


def masked_operations(names: list[str]) -> list[str]:
    """With a number for each part that is not known to be code, so that they stay apart."""
    numbers: dict[str, int] = {}

    def masked(part: re.Match[str]) -> str:
        words = words_in(part[0])
        known = sum(is_word_of_code(each) or each.lower() in _VERBS_IN_NAMES for each in words)
        if is_known_name(part[0]) or part[0] in _OWN_WORDS or 2 * known > len(words) > 1:
            return part[0]
        return f"unknown-{numbers.setdefault(part[0], len(numbers) + 1)}"

    return [re.sub(r"[A-Za-z][A-Za-z\d]*", masked, name) for name in names]


@lru_cache(maxsize=4096)
def statement_shape(text: str, *, has_failed: bool = False) -> str:
    """Without values, even where T3 cut the text off in the middle of one."""
    if verb_of(text) not in _VERBS:
        return NOT_SQL
    found = list(tokens(whole := text.removesuffix(_CUT)))
    is_cut = whole != text or found[-1].kind == "illegal"
    if is_cut and found[-1].end == len(whole) and found[-1].kind != "symbol":
        found.pop()  # a fragment
    while is_cut and found and found[-1].syntax == ",":
        found.pop()
    whole = whole[: found[-1].end if found else 0]
    if has_failed:  # perhaps over a value without quotes
        words = (each for each in found if each.kind in ("word", "quoted") and not each.syntax)
        whole = replaced(whole, ((each, "?") for each in words if not is_known_name(each.name)))
    if not is_cut:
        return fingerprint(whole, _KnownNames())
    # An open list of values would not be seen as one.
    return f"{fingerprint(f'{whole})))', _KnownNames()).rstrip(') ')} …"


class _KnownNames:
    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and is_known_name(name)


def statement_label(shape: str, operation: str) -> str:
    """Short, with a mark that tells apart the same text in different operations."""
    brief = " ".join(replaced(shape, _aliases(shape)).split()).replace(" ,", ",")
    brief = textwrap.shorten(
        abbreviate(brief), _LONGEST_LABEL, placeholder=" …", break_on_hyphens=False
    )
    return f"{brief} #{crc32(f'{operation} {shape}'.encode(errors='replace')) % 2**20:05x}"


def _aliases(shape: str) -> Iterator[tuple[Token, str]]:
    for token, after in pairwise(tokens(shape)):
        if token.syntax == "AS" and after.kind == "quoted":
            yield from ((token, ""), (after, ""))
        elif token.syntax == "AS" and after.text == "…":
            yield token, ""


def duration(ns: float) -> str:
    minutes = ns / _MINUTE_NS
    if minutes < 2:
        return show(ns, "ns")
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"


def times(runs: float) -> str:
    return "once" if round(runs, 1) == 1 else f"{show(round(runs, 1) or runs)} times"
