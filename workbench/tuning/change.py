"""A change to try: SQL to run before the program's, statements to replace, or both."""

from dataclasses import dataclass
from functools import cached_property

from workbench.sqlite.fingerprint import abbreviate
from workbench.sqlite.text import split_script, tokens, verb_of
from workbench.tuning.sqltext import comparable, index_in, pragma_set_by, without_comments
from workbench.tuning.tape import Statement

# What they change is locking and waiting for the disk, which no counter sees.
UNPRICED_PRAGMAS = ("journal_mode", "locking_mode", "synchronous", "busy_timeout")


@dataclass(frozen=True)
class Rewrite:
    old: str  # a statement, as it ran or as it is shown, or a part of one
    new: str

    def of(self, sql: str, statement: Statement) -> str | None:
        """None if it is another statement."""
        found, (letters, part) = list(tokens(sql)), self._spelling
        spelled = "".join(letters.get(comparable(token), "\0") for token in found)
        kept, end, place = [], 0, spelled.find(part)
        while place >= 0:
            kept.append(sql[end : found[place].start])
            end = found[place + len(part) - 1].end
            place = spelled.find(part, place + len(part))
        if kept:
            return (without_comments(self.new) or " ").join([*kept, sql[end:]])
        shown = statement.name, statement.shape, abbreviate(statement.shape)
        return self.new if " ".join(self.old.split()).rstrip(";") in shown else None

    @cached_property
    def _spelling(self) -> tuple[dict[str, str], str]:
        """With a character for each token, `str.find` matches whole tokens in linear time."""
        part = [comparable(token) for token in tokens(without_comments(self.old))]
        letters = {each: chr(n) for n, each in enumerate(dict.fromkeys(part), 1)}
        return letters, "".join(letters[each] for each in part)


@dataclass(frozen=True)
class Change:
    scripts: tuple[str, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()

    def __add__(self, other: "Change") -> "Change":
        return Change(self.scripts + other.scripts, self.rewrites + other.rewrites)

    @property
    def sql(self) -> str:
        parts = [*self.scripts, *(each.new for each in self.rewrites)]
        return parts[0] if len(parts) == 1 else ";\n".join(map(without_comments, parts))

    @cached_property
    def statements(self) -> list[str]:
        pieces = (piece for script in self.scripts for piece in split_script(script))
        return [bare for piece in pieces if (bare := without_comments(piece))]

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
