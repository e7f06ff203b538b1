"""SQL and SQLite's messages as they may be shown: with no value, unless the user asked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.sqlite.fingerprint import fingerprint
from workbench.sqlite.statements import is_name, pragma_set_by, without_comments
from workbench.sqlite.text import NOTHING, Token, folded, replaced, split_script, tokens
from workbench.sqlite.values import is_common_word

MASK = "{value}"  # SQLite refuses it anywhere, while it would take `?` for NULL
FLAG = "--show-values (show_values=True)"

_FIELD = r"[A-Za-z_]{1,32}+\d{0,2}+"
_PLAIN_PATH = re.compile(rf"\$(?:\.(?:{_FIELD}|\"{_FIELD}\")|\[(?:#-)?\d{{1,2}}\])*+")
_FORMAT = re.compile(r"(?:%[a-zA-Z]|[-/:.,@ %_]){0,20}+")  # of a date, or a separator
_SIZING_PRAGMAS = frozenset(
    """analysis_limit busy_timeout cache_size cache_spill journal_size_limit max_page_count
    mmap_size optimize page_size wal_autocheckpoint""".split()
)
# The messages that quote names at most. Any other may quote a value, even a stored one.
_SAFE_MESSAGE = re.compile(
    r"""no\ such\ (table|index|view|trigger|function|module|collation\ sequence):
      | (UNIQUE|NOT\ NULL|FOREIGN\ KEY)\ constraint\ failed | malformed\ JSON$ | integer\ overflow
      | incomplete\ input | datatype\ mismatch | non-deterministic | ambiguous\ column\ name
      | Incorrect\ number\ of\ bindings | You\ did\ not\ supply | You\ can\ only\ execute
      | Binding\ \d+\ has\ no\ name | Error\ binding\ parameter | duplicate\ column\ name
      | wrong\ number\ of\ arguments | misuse\ of | no\ query\ solution | too\ many\ \w+
      | (parameters|subqueries|the\ "\."\ operator)\ prohibited | string\ or\ blob\ too\ big
      | (table|index|view|trigger)\ \S+\ (already\ exists|may\ not\ be|has\ \d+\ columns)
      | (views|virtual\ tables)\ may\ not | index\ associated\ with | SELECTs\ to\ the\ left
      | cannot\ (VACUUM|start|commit|rollback) | \d+\ values\ for | database\ disk\ image""",
    re.VERBOSE,
)
_QUOTING = ("no such column", "syntax error", "unrecognized token", "CHECK constraint failed")


@dataclass
class Masker:
    shows_values: bool
    names: set[str] = field(default_factory=set)  # folded: of tables, columns and indexes

    def __contains__(self, name: object) -> bool:
        return folded(str(name)) in self.names

    def sql(self, sql: str) -> str:
        """It is as it was given, if it holds no value and no comment."""
        if self.shows_values:
            return sql
        bare = without_comments(sql)
        masked = "".join(replaced(each, self._masks(each)) for each in split_script(bare))
        return sql if masked == bare == sql.strip().rstrip("; \t\r\n") else masked

    def fragment(self, sql: str) -> str:
        """For what may not be SQL at all, so that a word which is not known could be a value."""
        if self.shows_values:
            return sql
        shown = self.sql(sql).replace(MASK, "?")
        unknown = (t for t in tokens(shown) if is_name(t) and not (t.syntax or t.name in self))
        return replaced(shown, ((token, "?") for token in unknown))

    def message(self, error: Exception, sql: str) -> str:
        text = str(error)
        if self.shows_values or _SAFE_MESSAGE.match(text):
            return text
        if text.startswith("no such column: "):  # which a full-text search says of its own words
            words = {each.name for each in tokens(self.sql(sql)) if is_name(each)}
            if words.issuperset(text.partition(": ")[2].split(".")):
                return text
        near = re.fullmatch(r'near "(\S+)": syntax error', text)
        if near and all(token.syntax or token.text in self for token in tokens(near[1])):
            return text
        code = getattr(error, "sqlite_errorname", type(error).__name__)
        kind = next((each for each in _QUOTING if each in text), code)
        return f"{kind}; SQLite's whole message may quote a value, and {FLAG} prints it"

    def _masks(self, statement: str) -> Iterator[tuple[Token, str]]:
        names = {token.text for token in tokens(fingerprint(statement, self))}
        is_a_size, before = pragma_set_by(statement) in _SIZING_PRAGMAS, NOTHING
        for token in tokens(statement):
            if is_name(token):
                is_shown = token.text in names or is_common_word(token.name)
            else:
                is_shown = (is_a_size and token.kind == "number") or is_public(token, before)
            if not is_shown:
                yield token, MASK
            before = token


def is_public(token: Token, before: Token) -> bool:
    """Whether what is no name tells nothing of anyone's data."""
    if token.kind == "string":
        is_field = before.syntax in ("->", "->>") and re.fullmatch(_FIELD, token.name)
        is_syntax = _PLAIN_PATH.fullmatch(token.name) or _FORMAT.fullmatch(token.name)
        return bool(is_field or is_syntax or is_common_word(token.name))
    is_small = token.kind == "number" and len(token.text) <= 2
    return is_small or token.kind in ("symbol", "parameter")
