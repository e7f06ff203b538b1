"""SQL text as tokens, cut where SQLite cuts it, in time and memory proportional to its length.

Everything that reads SQL reads it through this. It needs only the standard library, because the
probe carries it into other programs.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

Kind = Literal[
    "nothing", "word", "quoted", "string", "blob", "number", "parameter", "symbol", "illegal"
]

KEYWORDS = frozenset(
    """ABORT ACTION ADD AFTER ALL ALTER ALWAYS ANALYZE AND AS ASC ATTACH AUTOINCREMENT BEFORE BEGIN
    BETWEEN BY CASCADE CASE CAST CHECK COLLATE COLUMN COMMIT CONFLICT CONSTRAINT CREATE CROSS
    CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP DATABASE DEFAULT DEFERRABLE DEFERRED DELETE
    DESC DETACH DISTINCT DO DROP EACH ELSE END ESCAPE EXCEPT EXCLUDE EXCLUSIVE EXISTS EXPLAIN FAIL
    FILTER FIRST FOLLOWING FOR FOREIGN FROM FULL GENERATED GLOB GROUP GROUPS HAVING IF IGNORE
    IMMEDIATE IN INDEX INDEXED INITIALLY INNER INSERT INSTEAD INTERSECT INTO IS ISNULL JOIN KEY LAST
    LEFT LIKE LIMIT MATCH MATERIALIZED NATURAL NO NOT NOTHING NOTNULL NULL NULLS OF OFFSET ON OR
    ORDER OTHERS OUTER OVER PARTITION PLAN PRAGMA PRECEDING PRIMARY QUERY RAISE RANGE RECURSIVE
    REFERENCES REGEXP REINDEX RELEASE RENAME REPLACE RESTRICT RETURNING RIGHT ROLLBACK ROW ROWS
    SAVEPOINT SELECT SET TABLE TEMP TEMPORARY THEN TIES TO TRANSACTION TRIGGER UNBOUNDED UNION
    UNIQUE UPDATE USING VACUUM VALUES VIEW VIRTUAL WHEN WHERE WINDOW WITH WITHOUT""".split()
)
LITERALS: tuple[Kind, ...] = ("string", "blob", "number")

# Written by what they leave out, since any character beyond ASCII is a letter to SQLite.
_LETTER = r"[^\x00-\x40\x5b-\x5e\x60\x7b-\x7f]"
_IN_NAME = r"[^\x00-\x23\x25-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]"
_DIGITS = "[0-9][0-9_]*+"
_NUMBER = rf"(?:{_DIGITS}(?:\.[0-9_]*+)?+|\.{_DIGITS})(?:[eE][+-]?{_DIGITS})?+"
_VARIABLE = rf"[:@$\#](?:::)*+{_IN_NAME}(?:{_IN_NAME}++|::)*+"
# Every repetition is possessive, and whatever fails far from its start is taken by `illegal`. So
# no character is read more than a few times, and nothing is remembered for backtracking.
_TOKEN = re.compile(
    rf"""(?:[ \t\n\f\r][ \t\n\v\f\r]*+|\ufeff)
      | (?P<blob>[xX]'(?:[0-9a-fA-F][0-9a-fA-F])*+')
      | (?P<word>(?![xX]'){_LETTER}{_IN_NAME}*+)
      | (?P<quoted>"[^"]*+(?:""[^"]*+)*+"|`[^`]*+(?:``[^`]*+)*+`|\[[^\]]*+\])
      | (?:--[^\n]*+|/\*(?=.)(?:[^*]++|\*(?!/))*+(?:\*/)?)
      | (?P<number>(?:0[xX][0-9a-fA-F][0-9a-fA-F_]*+|{_NUMBER})(?!{_IN_NAME}))
      | (?P<symbol>->>?|\|\||<[=><]|>[=>]|[=!]=|[-+*/%&|~<>=(),;]|\.(?![0-9]))
      | (?P<string>'[^']*+(?:''[^']*+)*+')
      | (?P<parameter>\?[0-9]*+|{_VARIABLE}(?:\([^ \t-\r)]*+\)|(?!\()))
      | (?P<illegal>['"`\[].*|[xX]'[^']*+'?|{_NUMBER}{_IN_NAME}*+|{_VARIABLE}[^ \t-\r]*+
                    |[:@$\#](?:::)*+|.)""",
    re.VERBOSE | re.DOTALL,
)
_TO_UPPER = str.maketrans("abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
_LONGEST_KEYWORD = max(map(len, KEYWORDS))


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    syntax: str  # a keyword in capitals, or a symbol. Empty for anything else

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str:
        """Without its quotes. SQLite takes a 'string' too, where only a name can stand."""
        if self.kind not in ("quoted", "string"):
            return self.text
        quote, inside = self.text[0], self.text[1:-1]
        return inside if quote == "[" else inside.replace(quote * 2, quote)

    def is_named(self, name: str) -> bool:
        return self.kind in ("word", "quoted", "string") and folded(self.name) == folded(name)


NOTHING = Token("nothing", "", 0, "")  # stands before the first token, and after the last
_new_token = partial(tuple.__new__, Token)  # in half the time of `Token(…)`


def folded(name: str) -> str:
    """The form in which SQLite compares names: it ignores the case of ASCII letters only."""
    return name.upper() if name.isascii() else name.translate(_TO_UPPER)


def tokens(sql: str) -> Iterator[Token]:
    """All but spaces and comments. An unclosed quote is one `illegal` token, to the end."""
    for found in _TOKEN.finditer(sql):
        kind: Kind | None = found.lastgroup  # type: ignore[assignment]
        if kind is None:
            continue
        text, syntax = found[0], ""
        if kind == "symbol":
            syntax = text
        elif kind == "word" and len(text) <= _LONGEST_KEYWORD and text.isascii():
            syntax = word if (word := text.upper()) in KEYWORDS else ""
        yield _new_token((kind, text, found.start(), syntax))


def opening(sql: str, count: int) -> tuple[str, ...]:
    """The `syntax` of the first tokens, such as `("CREATE", "INDEX")`. Padded to `count`."""
    found = [token.syntax for token in islice(tokens(sql), count)]
    return (*found, *[""] * (count - len(found)))


def verb_of(sql: str) -> str:
    """Its first keyword, in capitals. Empty if it starts with anything else."""
    first = next((token for token in tokens(sql) if token.syntax != ";"), NOTHING)
    return first.syntax if first.kind == "word" else ""


def mentions(sql: str, name: str) -> bool:
    """Whether a whole token could be that name. It errs towards yes."""
    is_plain = name.isidentifier()  # and so is spelt alike inside any quotes
    if is_plain and folded(name) not in folded(sql):
        return False
    return any(token.is_named(name) for token in tokens(sql))


def replaced(sql: str, replacements: Iterable[tuple[Token, str]]) -> str:
    """With other text in the place of some of its tokens, which must come in order."""
    pieces, position = [], 0
    for token, text in replacements:
        pieces += [sql[position : token.start], text]
        position = token.end
    return "".join([*pieces, sql[position:]])


def split_script(script: str) -> Iterator[str]:
    """Its statements, and last whatever follows the final one. Joined, they are the script."""
    start, head, before, last = 0, list[str](), "", ""
    for token in tokens(script):
        if len(head) < 2 and token.syntax not in ("EXPLAIN", "QUERY", "PLAN", "TEMP", "TEMPORARY"):
            head.append(token.syntax)
        is_inside_trigger = head == ["CREATE", "TRIGGER"] and (before, last) != (";", "END")
        if token.syntax == ";" and not is_inside_trigger:
            yield script[start : token.end]
            start, head = token.end, []
        before, last = last, token.syntax
    yield script[start:]


def identifier(name: str) -> str:
    """A name for SQL that people will read: quoted only if it has to be."""
    is_plain = name.isascii() and name.isidentifier()
    is_taken = name.upper() in KEYWORDS or name.upper() in ("TRUE", "FALSE")
    return name if is_plain and not is_taken else '"' + name.replace('"', '""') + '"'
