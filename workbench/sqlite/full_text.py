"""Full-text indexes of FTS3, FTS4 and FTS5.

Such an index is a pile of segments. A deletion adds a segment that cancels words in older ones,
and the room comes back only when they are merged, which SQLite calls `optimize`.
"""

from dataclasses import dataclass
from functools import cached_property

from workbench.sqlite.schema import Schema, Table
from workbench.sqlite.text import Token, identifier, tokens

_SEGMENTS = {"FTS3": "segments segdir", "FTS4": "segments segdir", "FTS5": "data idx"}


@dataclass(frozen=True)
class FullTextIndex:
    table: Table

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def is_fts5(self) -> bool:
        return self.table.module == "FTS5"

    @property
    def segment_tables(self) -> list[str]:
        return [f"{self.name}_{each}" for each in _SEGMENTS[self.table.module].split()]

    def command(self, word: str) -> str:
        name = identifier(self.name)
        return f"INSERT INTO {name} ({name}) VALUES ('{word}')"

    def option(self, name: str) -> str:
        found = (each[2:] for each in self._arguments if each[0].is_named(name) and each[2:])
        return " ".join(value[0].name for value in found)

    def without_tokenizer(self) -> str:
        """Its definition. Merging splits no text into words, so any tokenizer will do for that."""
        kept = (each for each in self._arguments if not each[0].is_named("tokenize"))
        arguments = ", ".join(self.table.sql[each[0].start : each[-1].end] for each in kept)
        return (
            f"CREATE VIRTUAL TABLE {identifier(self.name)} USING {self.table.module}({arguments})"
        )

    @cached_property
    def _arguments(self) -> list[list[Token]]:
        arguments, depth = [list[Token]()], 0
        for token in tokens(self.table.sql):
            depth -= token.syntax == ")"
            if depth == 1 and token.syntax == ",":
                arguments.append([])
            elif depth:
                arguments[-1].append(token)
            depth += token.syntax == "("
        return [each for each in arguments if each]


def full_text_indexes(schema: Schema) -> list[FullTextIndex]:
    found = (FullTextIndex(t) for t in schema.virtual_tables.values() if t.module in _SEGMENTS)
    return [each for each in found if set(each.segment_tables) <= schema.tables.keys()]
