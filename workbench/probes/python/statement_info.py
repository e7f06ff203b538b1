"""What is learnt about a statement the first time that it runs: its plan, and its names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from workbench.sqlite.fingerprint import doubtful, fingerprint, shape
from workbench.sqlite.text import mentions, opening, replaced, tokens, verb_of

_CONTROL_VERBS = ("BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE")
_PLANNED_VERBS = ("SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE")
_LONGEST_REMEMBERED, _LONGEST_EXPLAINED = 20_000, 1_000_000

Ask = Callable[[str], list[list[str]] | None]  # runs SQL unnoticed, and gives None if it fails


@dataclass(frozen=True, slots=True)
class StatementInfo:
    fingerprint: str
    plan: tuple[str, ...]
    caller: str
    counts_a_table: bool = False  # which reads every page of it, in a single VM step

    def called_by(self, caller: str) -> "StatementInfo":
        return StatementInfo(self.fingerprint, self.plan, caller, self.counts_a_table)


def shape_of(sql: str) -> str:
    """Nothing for transaction control, which is not counted as a statement. Never to be shown."""
    return _remembered(sql) if len(sql) <= _LONGEST_REMEMBERED else _shape_of(sql)


def _shape_of(sql: str) -> str:
    return "" if verb_of(sql) in _CONTROL_VERBS else shape(sql)


_remembered = lru_cache(maxsize=2048)(_shape_of)


def changes_plans(sql: str) -> bool:
    verb = verb_of(sql)
    return verb == "ANALYZE" or (verb in ("CREATE", "DROP") and "INDEX" in opening(sql, 3))


def describe(sql: str, ask: Ask) -> StatementInfo:
    """Of a statement that is about to run. Its caller is left empty."""
    verb = verb_of(sql)
    if verb not in _PLANNED_VERBS or len(sql) > _LONGEST_EXPLAINED:
        return StatementInfo(fingerprint(sql), (), "")
    if verb != "SELECT" and mentions(sql, "changes"):  # which explaining a write would set to 0
        return StatementInfo(fingerprint(sql), (), "")
    unsure = doubtful(sql)
    program = (ask(f"EXPLAIN {sql}") or []) if unsure or mentions(sql, "count") else []
    texts = {step[5] for step in program if step[1].startswith("String")}
    texts -= {each.name for each in tokens(sql) if each.kind == "string"} if unsure else set()
    # In backticks, text can only be a name. So if SQLite still takes the statement, these are.
    names = [each for each in unsure if each.name not in texts]
    strict = replaced(sql, ((each, "`" + each.name.replace("`", "``") + "`") for each in names))
    if (steps := ask(f"EXPLAIN QUERY PLAN {strict}")) is None and names:
        steps, names = ask(f"EXPLAIN QUERY PLAN {sql}"), []
    return StatementInfo(
        fingerprint(sql, {each.name for each in names}),
        tuple(step[3] for step in steps or ()),
        "",
        counts_a_table=any(step[1] == "Count" for step in program),
    )
