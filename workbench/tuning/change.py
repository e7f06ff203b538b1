"""A change to try: SQL to run before the program's, statements to replace, or both."""

import re
from dataclasses import dataclass
from functools import cached_property

from workbench.probes.sqlite.fingerprint import abbreviate, fingerprint
from workbench.probes.sqlite.statements import split_script
from workbench.tuning.sqltext import index_in, pragma_set_by, verb_of, without_comments

# What they change is locking and waiting for the disk, which no counter sees.
UNPRICED_PRAGMAS = ("journal_mode", "locking_mode", "synchronous", "busy_timeout")


@dataclass(frozen=True)
class Rewrite:
    old: str  # a statement, as it ran or as it is shown, or a part of one
    new: str

    def of(self, sql: str) -> str | None:
        """None if it is another statement."""
        if self._part.search(sql):
            return self._part.sub(lambda _: self.new, sql)
        shape, wanted = fingerprint(sql), " ".join(self.old.split()).rstrip(";")
        return self.new if wanted in (shape, abbreviate(shape)) else None

    @cached_property
    def _part(self) -> re.Pattern[str]:
        words = re.findall(r"\w+|\S", self.old.strip().rstrip(";"))
        return re.compile(r"\s*".join(map(_whole_word, words)), re.IGNORECASE)


def _whole_word(word: str) -> str:
    return rf"\b{word}\b" if re.match(r"\w", word) else re.escape(word)


@dataclass(frozen=True)
class Change:
    scripts: tuple[str, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()

    def __add__(self, other: "Change") -> "Change":
        return Change(self.scripts + other.scripts, self.rewrites + other.rewrites)

    @property
    def sql(self) -> str:
        parts = [*self.scripts, *(each.new for each in self.rewrites)]
        return parts[0] if len(parts) == 1 else ";\n".join(each.rstrip("; \n") for each in parts)

    @cached_property
    def statements(self) -> list[str]:
        pieces = (piece for script in self.scripts for piece in split_script(script))
        return [bare for piece in pieces if (bare := without_comments(piece).strip(" \t\r\n;"))]

    @cached_property
    def dropped(self) -> set[str]:
        return {name for verb, name, _ in map(index_in, self.statements) if verb == "DROP"}

    @cached_property
    def pragmas(self) -> set[str]:
        return set(map(pragma_set_by, self.statements)) - {""}

    @property
    def only_adds_indexes(self) -> bool:
        return not self.rewrites and all(index_in(each)[0] == "CREATE" for each in self.statements)

    @property
    def only_changes_plans(self) -> bool:
        return not self.rewrites and all(
            index_in(each)[0] or verb_of(each) == "ANALYZE" for each in self.statements
        )

    def overrules(self, shape: str) -> bool:
        """Whether a statement of the program's would undo it, and so is left out."""
        return index_in(shape)[1] in self.dropped or pragma_set_by(shape) in self.pragmas
