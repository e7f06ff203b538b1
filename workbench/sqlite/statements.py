"""What a statement does and names, read from its tokens: the table it writes, its index."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from workbench.base.errors import InputError
from workbench.sqlite.text import NOTHING, Token, folded, tokens, verb_of

WRITING_VERBS = ("INSERT", "REPLACE", "UPDATE", "DELETE")
# Each with the places of its arguments that are times.
DATE_FUNCTIONS = {
    **dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch"), (0,)),
    **dict.fromkeys(("current_date", "current_time", "current_timestamp"), (0,)),
    "strftime": (1,),
    "timediff": (0, 1),
}
_LONGEST_OPENING = 12  # CREATE UNIQUE INDEX IF NOT EXISTS main . name ON table (


def require_text(what: str, sql: object) -> None:
    if not isinstance(sql, str):
        raise InputError(f"{what} must be SQL as text, not {type(sql).__name__}")
    if "\0" in sql or sql.encode(errors="replace").decode() != sql:
        raise InputError(f"{what} holds a NUL character, or bytes that are not UTF-8")


def is_empty(sql: str) -> bool:
    return all(token.syntax == ";" for token in tokens(sql))


def without_comments(sql: str) -> str:
    """From its first token to its last, less any closing semicolon."""
    pieces, end = list[str](), 0
    for token in tokens(sql):
        gap = sql[end : token.start] if pieces else ""
        pieces += [" " if gap.strip() else gap, token.text]
        end = token.end
    return "".join(pieces).rstrip("; \t\r\n")


def is_name(token: Token) -> bool:
    return token.kind in ("word", "quoted")


def comparable(token: Token) -> str:
    """Equal for two ways to write one name or keyword."""
    return token.syntax or (f'"{folded(token.name)}' if is_name(token) else token.text)


def split_at(separator: str, found: Sequence[Token]) -> list[list[Token]]:
    """At each `separator` that is outside parentheses."""
    parts, depth = [list[Token]()], 0
    for token in found:
        depth += (token.syntax == "(") - (token.syntax == ")")
        if token.syntax == separator and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def parenthesised(found: Sequence[Token]) -> tuple[list[Token], list[Token]]:
    """What is inside the first pair of parentheses, and what follows it."""
    start = depth = 0
    for place, token in enumerate(found):
        if token.syntax == "(":
            start, depth = start if depth else place + 1, depth + 1
        elif token.syntax == ")" and not (depth := depth - 1):
            return list(found[start:place]), list(found[place + 1 :])
    return [], []


def _named(found: Iterator[Token]) -> tuple[str, Token]:
    """The next name, less its schema, and the token after it."""
    name, after = next(found, NOTHING), next(found, NOTHING)
    return _named(found) if after.syntax == "." else (name.name, after)


def index_in(sql: str) -> tuple[str, str, str]:
    """`CREATE`, `CREATE UNIQUE` or `DROP`, the index and its table, folded. Else all are empty."""
    found = list(islice(tokens(sql), _LONGEST_OPENING))
    words = [token.syntax for token in found]
    for verb in (["CREATE"], ["CREATE", "UNIQUE"], ["DROP"]):
        if words[: (start := len(verb) + 1)] == [*verb, "INDEX"]:
            if words[start : start + 1] == ["IF"] and "EXISTS" in words:
                start = words.index("EXISTS") + 1
            name, _ = _named(rest := iter(found[start:]))
            return " ".join(verb), folded(name), folded(next(rest, NOTHING).name)
    return "", "", ""


def pragma_set_by(sql: str) -> str:
    found = islice(tokens(sql), _LONGEST_OPENING)
    if next(found, NOTHING).syntax != "PRAGMA":
        return ""
    name, after = _named(found)
    return name.lower() if after.syntax in ("=", "(") else ""


def table_written_by(sql: str) -> str:
    if verb_of(sql) not in ("WITH", *WRITING_VERBS):
        return ""
    found, before, depth = tokens(sql), NOTHING, 0
    for token in found:
        depth += (token.syntax == "(") - (token.syntax == ")")
        if depth:
            continue
        if token.syntax == "INTO" or (before.syntax, token.syntax) == ("DELETE", "FROM"):
            return _named(islice(found, 4))[0]
        if token.syntax == "UPDATE":
            rest = list(islice(found, 6))
            return _named(iter(rest[2:] if rest and rest[0].syntax == "OR" else rest))[0]
        before = token
    return ""


def has_words(sql: str, first: str, second: str) -> bool:
    return (first, second) in pairwise(token.syntax for token in tokens(sql))


def indexes_named_by(sql: str) -> set[str]:
    """In `INDEXED BY`, which fails without them."""
    names, earlier, before = set(), "", ""
    for token in tokens(sql):
        if (earlier, before) == ("INDEXED", "BY"):
            names.add(folded(token.name))
        earlier, before = before, token.syntax
    return names
