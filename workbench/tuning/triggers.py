"""Narrows an UPDATE trigger to the columns that it reads, and judges one that was narrowed.

That is only sure to be safe if the trigger copies its own row into a virtual table, such as a
full-text index. Any other may be meant to see every update, as a log or a timestamp is.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from workbench.sqlite.statements import (
    DATE_FUNCTIONS,
    comparable,
    parenthesised,
    split_at,
    table_written_by,
)
from workbench.sqlite.text import Token, folded, identifier, opening, tokens
from workbench.tuning.safety import Schema, Table

_CHANGING = (*DATE_FUNCTIONS, "random", "randomblob", "changes", "total_changes")
_ROWIDS = {"ROWID", "OID", "_ROWID_"}


@dataclass(frozen=True)
class _Trigger:
    name: str
    sql: str
    head: list[Token]  # as far as UPDATE
    columns: set[str]  # after OF
    on: list[Token]
    when: list[Token]
    body: list[Token]

    @classmethod
    def all_on(cls, table: Table) -> Iterator[Self]:
        for name, sql in table.triggers.items():
            words = [token.syntax for token in tokens(sql)]
            found, on = [*tokens(sql)], words.index("ON")
            if "UPDATE" in words[:on] and "INSTEAD" not in words[:on]:
                update = words.index("UPDATE") + 1
                begins = (n for n in range(on, len(words)) if words[n] == "BEGIN")
                begin = next(n for n in begins if words[n - 1] != ".")  # which is a column
                when = words.index("WHEN", on) if "WHEN" in words[on:begin] else begin
                columns = {folded(token.name) for token in found[update + 1 : on : 2]}
                parts = found[on:when], found[when + 1 : begin], found[begin:]
                yield cls(name, sql, found[:update], columns, *parts)

    @property
    def work(self) -> tuple[object, ...]:
        return any(token.syntax == "AFTER" for token in self.head), *map(comparable, self.body)

    @property
    def targets(self) -> set[str]:
        """An empty name is for a statement that writes nothing."""
        statements = filter(None, split_at(";", self.body[1:-1]))
        return {folded(table_written_by(self.text(each))) for each in statements}

    def text(self, part: Sequence[Token]) -> str:
        return self.sql[part[0].start : part[-1].end]

    def reads(self, table: Table, tables: dict[str, Table]) -> set[str]:
        found = [*self.when, *self.body]
        reads_its_table = any(token.is_named(table.name) for token in found)
        names = {
            folded(name.name)
            for row, dot, name in zip(found, found[1:], found[2:], strict=False)
            if reads_its_table or (dot.syntax == "." and folded(row.name) in ("NEW", "OLD"))
        }
        for target in (tables[name] for name in self.targets if name in tables):
            options = {comparable(token) for token in tokens(target.sql)}
            if _is_virtual(target) and {'"CONTENT', "="} <= options:  # it may read the row itself
                names |= target.columns - _ROWIDS
        generated = [each for each in table.definitions().values() if len(split_at("AS", each)) > 1]
        for _ in generated:  # one may be made from another
            names |= {folded(t.name) for g in generated if folded(g[0].name) in names for t in g}
        return (names | ({table.rowid} if names & _ROWIDS else set())) & table.columns

    def doubt(self, tables: dict[str, Table]) -> str:
        """Why it might matter that it runs, even if its columns have not changed."""
        if not all(name in tables and _is_virtual(tables[name]) for name in self.targets):
            return "it does more than keep a virtual table in step"
        found = [*self.when, *self.body]
        for before, token, after in zip(found, found[1:], found[2:], strict=False):
            is_source = token.syntax in ("FROM", "JOIN", "IN") and after.syntax != "("
            is_source &= before.syntax not in ("DELETE", "DISTINCT")
            if is_source and after.name.lower() not in ("json_each", "json_tree"):
                return "it reads other rows"
            is_call = after.syntax == "(" or token.syntax.startswith("CURRENT_")
            if is_call and token.name.lower() in _CHANGING:
                return f"it calls {token.name.lower()}()"
        reads_its_row = any(folded(token.name) in ("NEW", "OLD") for token in self.body)
        return "" if reads_its_row else "it does not work on its own row"

    def narrowed(self, table: Table, columns: set[str], *, compares: bool) -> str:
        names = [identifier(name) for name in table.names if folded(name) in columns]
        listed = [
            n for n in names if not self.columns or folded(next(tokens(n)).name) in self.columns
        ]
        when = self.text(self.when) if self.when else ""
        if compares:
            has_collation = any(token.syntax == "COLLATE" for token in tokens(table.sql))
            exactly = " COLLATE BINARY" if has_collation else ""
            changed = " OR ".join(f"old.{name} IS NOT new.{name}{exactly}" for name in names)
            when = f"({when}) AND ({changed})" if when else changed
        head = f"{self.text(self.head)} OF {', '.join(listed)} {self.text(self.on)}"
        create = " ".join([head, *(["WHEN", when] if when else []), self.text(self.body)])
        return f"DROP TRIGGER {identifier(self.name)};\n{create}"


def _is_virtual(table: Table) -> bool:
    return opening(table.sql, 2) == ("CREATE", "VIRTUAL")


def _databases(schema: Schema) -> dict[str, dict[str, Table]]:
    found: dict[str, dict[str, Table]] = {}
    for (database, part, name), table in schema.latest().items():
        if part == "main":
            found.setdefault(database, {})[name] = table
    return found


def narrower_triggers(schema: Schema, updated: Collection[str]) -> list[tuple[str, ...]]:
    """Scripts, in pairs: for updates that name its columns, and for those that change them."""
    found = []
    for tables in _databases(schema).values():
        for table in (tables[name] for name in updated if name in tables):
            triggers = [*_Trigger.all_on(table)]
            for trigger in triggers:
                # One may take a row out of an index, for another to put it back.
                group = [each for each in triggers if each.targets & trigger.targets]
                columns = {name for each in group for name in each.reads(table, tables)}
                needed = columns - {table.rowid}
                if needed and all(needed <= (each.columns or needed) for each in group):
                    forms = (
                        [each.narrowed(table, columns, compares=compares) for each in group]
                        for compares in (False, True)
                    )
                    found.append(tuple(map(";\n".join, forms)))
    return list(dict.fromkeys(found))


def judge_triggers(before: Schema, after: Schema) -> dict[str, list[str]]:
    """The risks of each trigger that does the same work as before, but on fewer updates."""
    verdicts: dict[str, list[str]] = {}
    changed = _databases(after)
    for database, tables in _databases(before).items():
        for name, table in tables.items():
            now = changed.get(database, {}).get(name, table)
            if now.triggers == table.triggers:
                continue
            for old in _Trigger.all_on(table):
                for new in _Trigger.all_on(now):
                    is_new = new.sql not in table.triggers.values()
                    if is_new and new.work == old.work and old.sql not in now.triggers.values():
                        verdicts[old.name] = verdicts[new.name] = [*_risks(old, new, table, tables)]
    return verdicts


def _risks(old: _Trigger, new: _Trigger, table: Table, tables: dict[str, Table]) -> Iterator[str]:
    if doubt := old.doubt(tables):
        yield f"The trigger {old.name} may be meant to run on every update: {doubt}."
    needed = old.reads(table, tables) - {table.rowid}
    missed = (needed & (old.columns or needed)) - (new.columns or needed)
    was, now = _conjuncts(old.when), _conjuncts(new.when)
    if was.keys() - now.keys() or (old.columns and not old.columns >= (new.columns or {""})):
        yield f"The trigger {old.name} would run on updates that it now leaves alone."
    for test in (now[key] for key in now.keys() - was.keys()):
        missed |= needed - _changes_seen_by(test, table)
    if names := ", ".join(name for name in table.names if folded(name) in missed):
        yield f"The trigger {old.name} reads {names}, and could miss a change there."


def _unwrapped(found: list[Token]) -> list[Token]:
    inside, rest = parenthesised(found)
    return _unwrapped(inside) if found and found[0].syntax == "(" and not rest else found


def _conjuncts(test: list[Token]) -> dict[tuple[str, ...], list[Token]]:
    test = _unwrapped(test)
    if len(split_at("OR", test)) > 1 or len(parts := split_at("AND", test)) == 1:
        return {tuple(map(comparable, test)): test} if test else {}
    return {key: each for part in parts for key, each in _conjuncts(part).items()}


def _changes_seen_by(test: list[Token], table: Table) -> set[str]:
    """`!=` is blind to a change from NULL, and a collation may be to one of case."""
    collated = {k[0] for k in table.definitions() if "COLLATE" in k}
    seen = set()
    for term in split_at("OR", test):
        match [comparable(token) for token in _unwrapped(term)]:
            case [one, ".", name, "IS", "NOT", other, ".", same, *rest] | (
                [one, ".", name, "IS", "DISTINCT", "FROM", other, ".", same, *rest]
            ) if name == same and {one, other} == {'"OLD', '"NEW'}:
                if rest == ["COLLATE", '"BINARY'] or not (rest or name in collated):
                    seen.add(name.removeprefix('"'))
    return seen
