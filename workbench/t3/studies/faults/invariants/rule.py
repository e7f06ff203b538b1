"""The one shape that every check has."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import getdoc
from typing import Any

from workbench.t3.measuring.bench import Bench

RuleResult = tuple[bool, float]  # whether the rule holds, and its counter
Check = Callable[[Bench, Any], RuleResult]


@dataclass(frozen=True)
class Rule:
    statement: str
    counter: str
    unit: str
    check: Check
    designs: dict[str, Any]  # what the check is given, for `t3` and perhaps for `naive`


RULES: dict[str, Rule] = {}


def rule(
    id: str, counter: str, t3: object = None, unit: str = "count", **naive: object
) -> Callable[[Check], Check]:
    """The check's docstring is the rule's one statement, for the report and the manual."""

    def register(check: Check) -> Check:
        statement = " ".join((getdoc(check) or "").split())
        RULES[id] = Rule(statement, counter, unit, check, {"t3": t3, **naive})
        return check

    return register
