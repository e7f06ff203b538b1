"""Budgets: a limit or a growth class for a study, variant and metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NotRequired

from pydantic import Field, with_config
from typing_extensions import TypedDict

from workbench import bundled
from workbench.base.errors import InputError, option
from workbench.base.files import read_toml
from workbench.base.text import counted, show
from workbench.base.validation import (
    CLOSED,
    Number,
    Scalar,
    Text,
    complaint,
    format_version,
    validated,
)
from workbench.results.change import (
    Change,
    errors_of,
    not_accepted,
    reproduce,
    unmeasured,
    without_work,
)
from workbench.results.growth import Shape, growths
from workbench.results.row import Params, Row, describe, several
from workbench.results.table import Results
from workbench.results.verdict import Verdict

FORMAT = 1
DEFAULT = bundled.DATA / "budgets.toml"
SERVER_DEFAULT = bundled.DATA / "server-budgets.toml"


@with_config(CLOSED)
class _Entry(TypedDict):
    study: Text
    metric: Text
    variant: NotRequired[Text]
    params: NotRequired[dict[Text, Scalar]]
    ceiling: NotRequired[Number]
    floor: NotRequired[Number]
    growth: NotRequired[Shape]
    along: NotRequired[Text]


@with_config(CLOSED)
class _File(TypedDict):
    format: Annotated[int, format_version(FORMAT)]
    budget: Annotated[list[_Entry], Field(min_length=1)]


@dataclass(frozen=True)
class Budget:
    file: Path
    index: int
    study: str
    metric: str
    variant: str | None = None  # None covers them all
    params: Params = field(default_factory=dict)
    ceiling: float | None = None
    floor: float | None = None
    growth: str | None = None
    along: str | None = None

    def __post_init__(self) -> None:
        if (self.ceiling, self.floor, self.growth) == (None, None, None):
            raise self.error("needs a ceiling, a floor or a growth")

    def error(self, fault: str) -> InputError:
        return complaint(self.file, ["budget", self.index], fault)

    def covers(self, row: Row) -> bool:
        wanted = self.study, self.variant or row.variant, self.metric
        same = wanted == (row.study, row.variant, row.metric)
        return same and self.params.items() <= row.params.items()


def read_budgets(path: str | Path | None = None) -> list[Budget]:
    path = Path(path or DEFAULT)
    entries = validated(_File, read_toml(path), path)["budget"]
    return [Budget(path, index, **entry) for index, entry in enumerate(entries)]


def check_budgets(
    results: Results | str | Path,
    budgets: str | Path | None = None,
    *,
    accept: str | Sequence[str] = (),
) -> Verdict:
    """Hold results to a budgets file, or to the workbench's own.

    `accept` names the studies or metrics that may stay unchecked, or is "missing" for any.
    """
    loaded = results if isinstance(results, Results) else Results.load(results)
    return judge(loaded, read_budgets(budgets), several(accept))


def judge(results: Results, budgets: Sequence[Budget], accept: Sequence[str] = ()) -> Verdict:
    if errors := list(errors_of(results)):
        return Verdict("No budget was checked", errors, [])
    changes = [change for budget in budgets for change in _breaches(budget, results)]
    covered = [row for row in results.rows if any(budget.covers(row) for budget in budgets)]
    changes += [each for each in without_work(results.rows) if each.row in covered]
    names = dict.fromkeys(name for budget in budgets for name in (budget.study, budget.metric))
    changes, remarks = not_accepted(changes, accept, names)
    changes.sort(key=lambda change: (change.kind == "missing", -change.weight))
    return Verdict(
        f"{counted(len(budgets), 'budget')} checked",
        changes,
        remarks,
        callers=results.callers,
        is_empty=all(row.value is None for row in covered),
    )


def _breaches(budget: Budget, results: Results) -> Iterator[Change]:
    if not (rows := list(filter(budget.covers, results.rows))):
        names = " ".join(
            filter(None, (budget.study, budget.variant, budget.metric, describe(budget.params)))
        )
        advice = option(
            ". Pass --budgets to use your own, or --study for some of these",
            ". Pass budgets= to use your own",
        )
        own = advice if budget.file == DEFAULT else ""
        raise budget.error(f"matches no row: nothing measured {names}{own}")
    for row in rows:
        if row.value is None:
            yield unmeasured(row, "was not measured, so its budget is unchecked")
        elif row.partial:
            yield Change("missing", row, f"is {row.shown}: some statements could not be counted")
        for limit, sign, word in (
            (budget.ceiling, 1, "over its ceiling"),
            (budget.floor, -1, "under its floor"),
        ):
            if row.value is not None and limit is not None and (row.value - limit) * sign > 0:
                text = f"{show(row.value)} is {word} of {show(limit)}"
                amount = abs(row.value - limit)
                weight, command = amount / (abs(limit) + 1), reproduce(results, row)
                breach = Change(
                    "over budget", row, text, reproduce=command, weight=weight, amount=amount
                )
                yield breach.explained([row])
    if budget.growth and any(row.value is not None for row in rows):
        if not (series := growths(rows, budget.along)):
            raise budget.error(
                f"needs rows at two or more sizes of {budget.along or 'a parameter'}"
            )
        judged = {row.key for each in series for row in each.rows}
        for row in (row for row in rows if row.value is not None and row.key not in judged):
            yield Change("missing", row, "has one size only, so its growth is unchecked")
        for each in (each for each in series if not each.is_within(budget.growth)):
            yield Change(
                "over budget",
                each.rows[-1],
                f"must be {budget.growth} at worst; found: {each.summary}",
                reproduce=reproduce(results, *each.rows),
                weight=1e12 * each.values[-1],
                along=each.along,
                sign=1,
            ).explained(each.rows[-1:], each.rows[:1])
