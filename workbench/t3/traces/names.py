"""Whatever text a diagnosis takes from a trace passes through here, and loses its content."""

import re
import textwrap
from functools import lru_cache
from zlib import crc32

from workbench.probes.sqlite.fingerprint import abbreviate, fingerprint, without_quoted

UNNAMED, NOT_SQL = "(unnamed)", "(unreadable SQL)"
_LONGEST_NAME, _LONGEST_LABEL = 100, 84
# A slash belongs to a path, except after the packages whose own span names have one.
_PACKAGE = re.compile(r"(?:effect-[a-z-]{1,24}|ssh|McpServer)/(?=[A-Za-z]+\.[A-Za-z])")
_CODE = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)
_HUMP = re.compile(r"[A-Z]{1,6}(?![a-z])|[A-Z]?[a-z]{1,20}|\d+")
_HEX = re.compile(r"(?i)(?<![a-z\d])(?:[a-f\d]{8}-[a-f\d]{4}|[a-f\d]{12})")
_FILE = re.compile(r"\.(?:[cm]?[jt]sx?|py|rs|go|md|txt|jsonl?|ya?ml|toml|env|pem|sqlite|png|pdf)$")
_DETAIL = re.compile(r" (?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b|(?<=^Migrator) \d{1,4}(?=_)")
_ID = re.compile(r"[\w.:-]{1,80}", re.ASCII)

_CUT = "…[truncated]"
_VERB = re.compile(
    r"(?i)(?:SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|CREATE|DROP|ALTER|PRAGMA|BEGIN|COMMIT|END"
    r"|ROLLBACK|SAVEPOINT|RELEASE|VACUUM|ANALYZE|REINDEX|ATTACH|DETACH|EXPLAIN|VALUES)\b"
)
# As far as every quote and comment is closed. What is cut off inside one would pass for SQL.
_CLOSED = re.compile(
    r"""(?:[^'"`/-]++|'(?:[^']|'')*+'|"(?:[^"]|"")*+"|`[^`]*+`|--[^\n]*+|/\*.*?\*/|/(?!\*)|-)*+""",
    re.DOTALL,
)
_TAKES_A_FILE = re.compile(r'(?i)^(ATTACH|VACUUM|PRAGMA)\b([^"]*)".*')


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


@lru_cache(maxsize=4096)
def statement_shape(text: str) -> str:
    """Without values, even where T3 cut the text off in the middle of one."""
    closed = _CLOSED.match(text)
    assert closed is not None
    is_cut = text.endswith(_CUT) or closed[0] != text
    whole = closed[0].removesuffix(_CUT)
    if is_cut:  # its last word is a fragment, and an open list of values would not be seen as one
        whole = re.sub(r"\w{1,200}\Z", "", whole).rstrip(", \t\r\n") + "\n)))"
    shape = without_quoted(fingerprint(whole), lambda name: not re.fullmatch(r"\w{1,64}", name))
    shape = _TAKES_A_FILE.sub(r"\1\2?", shape)
    if not _VERB.match(shape):
        return NOT_SQL
    return f"{shape.rstrip(') ')} …" if is_cut else shape


def statement_label(shape: str, operation: str) -> str:
    """Short, with a mark that tells apart the same text in different operations."""
    brief = abbreviate(re.sub(r' AS (?:"\w+"|(?=…))', " ", shape).replace(" ,", ","))
    brief = textwrap.shorten(brief, _LONGEST_LABEL, placeholder=" …", break_on_hyphens=False)
    return f"{brief} #{crc32(f'{operation} {shape}'.encode(errors='replace')) % 2**20:05x}"


def thread_name(id: str, number: int, *, anonymous: bool) -> str:
    return id if _ID.fullmatch(id) and not anonymous else f"thread-{number}"
