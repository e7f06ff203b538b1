"""SQL without its values, so that the runs of one statement group together and quote no data.

A literal is plainly a value. But SQLite also takes text in double quotes for one when no column
has that name, and in a few places it takes a bare word. So a *shape* has lost all that is a value
by its syntax, and is for grouping. A *fingerprint* has also lost whatever is not known to be a
name, and may be shown.
"""

from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

from workbench.sqlite.text import NOTHING, Token, folded, replaced, tokens, verb_of

_PRAGMAS_OF_A_NAME = frozenset(
    """TABLE_INFO TABLE_XINFO TABLE_LIST INDEX_LIST INDEX_INFO INDEX_XINFO FOREIGN_KEY_LIST
    FOREIGN_KEY_CHECK INTEGRITY_CHECK QUICK_CHECK""".split()
)
_SETTINGS = frozenset(
    """ON OFF TRUE FALSE YES NO WAL DELETE TRUNCATE PERSIST MEMORY NORMAL FULL EXTRA EXCLUSIVE NONE
    INCREMENTAL DEFAULT FILE FAST PASSIVE RESTART RESET""".split()
)
_MODULES_OF_COLUMNS = ("FTS3", "FTS4", "FTS5", "RTREE", "RTREE_I32", "GEOPOLY")
_BEFORE_A_NAME = frozenset(
    """. FROM JOIN INTO UPDATE TABLE INDEX VIEW TRIGGER EXISTS AS REFERENCES CONSTRAINT COLUMN
    COLLATE SET WITH RECURSIVE TO RENAME ADD DROP ANALYZE REINDEX OVER WINDOW OF USING PRAGMA
    VACUUM ABORT FAIL IGNORE REPLACE ROLLBACK""".split()
)
_BEFORE_NAMES = ("KEY", "UNIQUE", "USING", "CONFLICT")  # and a parenthesis
_BEFORE_A_TABLE = ("INTO", "TABLE", "VIEW", "EXISTS", "REFERENCES", "WITH", "RECURSIVE")
_IN_A_LIST_OF_VALUES = ("?", ",", " ", "-")
_LONGEST, _LONGEST_COLUMNS, _LONGEST_REMEMBERED, _LONGEST_DOUBTED = 300, 120, 20_000, 2000


def shape(sql: str) -> str:
    """With `?` for each value, `(?)` for a list or rows of them, and single spaces."""
    return _remembered_shape(sql) if len(sql) <= _LONGEST_REMEMBERED else _shape(sql)


def fingerprint(sql: str, names: Container[str] = ()) -> str:
    """`names` are known to be names, if they stand in double quotes where a value could."""
    outline = shape(sql)
    return _masked(outline, [each for each in doubtful(outline) if each.name not in names])


def refused(sql: str, error: str) -> str:
    """The fingerprint of what SQLite would not prepare, where any word could be a value."""
    if any(fault in error for fault in ("syntax error", "unrecognized token", "incomplete input")):
        return f"{verb_of(sql)} … (not valid SQL)".lstrip()
    outline = shape(sql)
    return _masked(outline, [each for each in _not_known_as_names(outline) if not each.syntax])


def doubtful(sql: str) -> list[Token]:
    """The tokens in double quotes of which only SQLite can say whether they are names."""
    if '"' not in sql:
        return []
    return list((_remembered_doubts if len(sql) <= _LONGEST_DOUBTED else _doubts)(sql))


def _doubts(sql: str) -> tuple[Token, ...]:
    return tuple(each for each in _not_known_as_names(sql) if each.text[0] == '"')


_remembered_doubts = lru_cache(maxsize=2048)(_doubts)


def _masked(outline: str, values: list[Token]) -> str:
    return shape(replaced(outline, ((each, "?") for each in values))) if values else outline


def _shape(sql: str) -> str:
    pieces: list[str] = []
    end = 0
    for token, is_value in _with_values_marked(sql):
        if token.start > end:
            pieces.append(" ")
        end = token.end
        if token.syntax == ")":
            _close(pieces)
        else:
            pieces.append("?" if is_value else token.text)
    return "".join(pieces).strip("; ")


_remembered_shape = lru_cache(maxsize=2048)(_shape)


def _close(pieces: list[str]) -> None:
    """Add a closing parenthesis. A list of values becomes one, and so do rows of such lists."""
    start = len(pieces)
    while start and pieces[start - 1] in _IN_A_LIST_OF_VALUES:
        start -= 1
    if not start or pieces[start - 1] != "(" or "?" not in pieces[start:]:
        pieces.append(")")
        return
    del pieces[start - 1 :]
    tail = "".join(pieces[-4:])
    if tail.replace(" ", "").endswith("(?),"):
        while pieces[-1] in (",", " "):
            pieces.pop()
    else:
        pieces.append("(?)")


def _with_values_marked(sql: str) -> Iterator[tuple[Token, bool]]:
    verb = subject = ""  # the subject is a pragma, or a virtual table's module
    before = NOTHING
    is_in_arguments = is_in_raise = is_virtual = False
    for token in tokens(sql):
        syntax, is_name = token.syntax, token.kind in ("word", "quoted")
        verb = syntax if verb in ("", "EXPLAIN", "QUERY", "PLAN") else verb
        if not is_name:
            is_value = not syntax
        elif verb == "PRAGMA":
            is_setting = token.kind == "word" and folded(token.text) in _SETTINGS
            is_value = is_in_arguments and not is_setting and subject not in _PRAGMAS_OF_A_NAME
        elif verb == "ATTACH":
            is_value = not syntax and before.syntax != "AS"
        elif is_in_arguments:
            is_column = subject in _MODULES_OF_COLUMNS and before.syntax in ("(", ",")
            is_value = not is_column
        else:
            is_default = before.syntax == "DEFAULT" and folded(token.text) not in ("TRUE", "FALSE")
            is_value = not syntax and (is_default or is_in_raise)
        if (verb == "PRAGMA" or is_virtual) and not is_in_arguments and syntax in ("=", "("):
            is_in_arguments, subject = True, folded(before.name)
        elif verb == "VACUUM" and syntax == "INTO":
            is_in_arguments = True
        elif syntax == ";":
            verb, subject, is_in_arguments, is_virtual = "", "", False, False
        is_virtual = is_virtual or (syntax == "VIRTUAL" and before.syntax == "CREATE")
        is_in_raise = (is_in_raise and syntax != ")") or (syntax, before.syntax) == ("(", "RAISE")
        before = token
        yield token, is_value


def _not_known_as_names(sql: str) -> list[Token]:
    """Words and quoted text that nowhere in the statement stand where only a name can."""
    verb, names, others = verb_of(sql), set(), []
    lists = [verb in ("PRAGMA", "ATTACH")]  # at each depth: whether its items start with a name
    earlier = before = NOTHING
    introducer = ""  # the keyword before the latest name
    awaits_table = False  # the first `ON` of an index or a trigger
    for token, after in pairwise(chain(tokens(sql), [NOTHING])):
        if token.syntax == "(":
            follows_table = not before.syntax and introducer in _BEFORE_A_TABLE
            lists.append(follows_table or before.syntax in _BEFORE_NAMES or verb == "PRAGMA")
        elif token.syntax == ")" and len(lists) > 1:
            lists.pop()
        elif token.syntax in ("SET", "OF", "FROM", "WHERE", "RETURNING", "ON", ";"):
            lists[-1] = token.syntax in ("SET", "OF") and before.syntax != "DELETE"
        elif token.syntax in ("INDEX", "TRIGGER") and verb == "CREATE":
            awaits_table = True
        elif token.kind in ("word", "quoted"):
            is_table = awaits_table and before.syntax == "ON"
            if before.syntax != ".":
                introducer = "TABLE" if is_table else before.syntax
            awaits_table = awaits_table and not is_table
            if (
                is_table
                or after.syntax in (".", "(")
                or (before.syntax in _BEFORE_A_NAME and earlier.syntax != "DISTINCT")
                or (before.syntax in ("(", ",") and lists[-1])
                or earlier.syntax == "INDEXED"
            ):
                names.add(folded(token.name))
            else:
                others.append(token)
        earlier, before = before, token
    return [each for each in others if folded(each.name) not in names]


def abbreviate(statement: str) -> str:
    """A fingerprint short enough for a sentence: no table prefixes and no long column lists."""
    is_small = len(statement) <= _LONGEST_REMEMBERED
    return _remembered_abbreviation(statement) if is_small else _abbreviate(statement)


def _abbreviate(statement: str) -> str:
    # A pragma's prefix is its database, and all that tells two apart.
    text = (
        statement
        if verb_of(statement) == "PRAGMA" and "." in statement
        else _without_prefixes(statement)
    )
    pieces, position = [], 0
    for start, end, replacement in _long_lists(text):
        pieces += [text[position:start], replacement]
        position = end
    text = "".join([*pieces, text[position:]])
    if len(text) <= _LONGEST:
        return text
    mark = crc32(text.encode(errors="replace")) % 2**16  # which keeps two long ones apart
    return f"{text[: _LONGEST - 7]}… #{mark:04x}"


_remembered_abbreviation = lru_cache(maxsize=10_000)(_abbreviate)  # a large suite's statements


def _without_prefixes(statement: str) -> str:
    def changes() -> Iterator[tuple[Token, str]]:
        first = second = NOTHING
        for third in chain(tokens(statement), [NOTHING] * 2):
            if _is_plain(first) and second.syntax == "." and third.kind in ("word", "quoted"):
                yield from ((first, ""), (second, ""))
            elif _is_plain(first) and first.text[0] == '"':
                yield first, first.name
            first, second = second, third

    return replaced(statement, changes())


def _is_plain(token: Token) -> bool:
    return token.kind in ("word", "quoted") and token.name.replace("_", "a").isalnum()


def _long_lists(text: str) -> Iterator[tuple[int, int, str]]:
    """The stretches to leave out, in order, with what stands in for each."""
    found = list(tokens(text))
    syntax = [each.syntax for each in found]
    if syntax[:2] == ["INSERT", "INTO"] and syntax[3:4] == ["("] and "VALUES" in syntax:
        is_upsert = ("ON", "CONFLICT") in pairwise(syntax)
        yield found[2].end, len(text), " … ON CONFLICT" if is_upsert else " …"
        return
    opener, commas, is_plain = NOTHING, 0, True
    for token in found:
        if token.syntax == "SET" or (token.syntax == "SELECT" and opener.syntax != "SET"):
            opener, commas, is_plain = token, 0, True
        elif (opener.syntax, token.syntax) in (("SELECT", "FROM"), ("SET", "WHERE")):
            is_long = opener.syntax == "SELECT" and token.start - opener.end > _LONGEST_COLUMNS
            if is_long or (commas >= 3 and (is_plain or opener.syntax == "SET")):
                yield opener.start, token.end, f"{opener.syntax} … {token.syntax}"
            opener = NOTHING
        elif token.syntax == ",":
            commas += 1
        else:
            is_plain = is_plain and token.kind in ("word", "quoted")
