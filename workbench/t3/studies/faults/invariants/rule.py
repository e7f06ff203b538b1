"""The one shape that every check has."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import getdoc
from typing import Any

from workbench.t3.measuring.scratch import Scratch

# Whether the work was done, done right and done within the rule; and the rule's counter.
RuleResult = tuple[bool, float]
Check = Callable[[Scratch, Any], RuleResult]

EARLIER, INFERRED = "earlier T3", "inferred"


@dataclass(frozen=True)
class Rule:
    statement: str
    counter: str
    unit: str
    check: Check
    designs: dict[str, Any]  # what the check is given, for `t3` and perhaps for `naive`
    origin: str  # of the naive design, if there is one
    is_illustration: bool  # it runs on a toy that nothing else in the model uses


RULES: dict[str, Rule] = {}


def rule(
    id: str,
    counter: str,
    t3: object = None,
    *,
    earlier: object = None,
    inferred: object = None,
    unit: str = "count",
    is_illustration: bool = False,
) -> Callable[[Check], Check]:
    """The check's docstring is the rule's one statement, for the report and the manual.

    A naive design is `earlier` only if it models what was seen in T3's earlier code.
    """
    naive = earlier or inferred
    designs = {"t3": t3, "naive": naive} if naive else {"t3": t3}
    origin = EARLIER if earlier else INFERRED if inferred else ""

    def register(check: Check) -> Check:
        statement = " ".join((getdoc(check) or "").split())
        RULES[id] = Rule(statement, counter, unit, check, designs, origin, is_illustration)
        return check

    return register
