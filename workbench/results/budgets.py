"""Budgets: a limit or a growth class for a study, variant and metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench import bundled
from workbench.files import read_toml
from workbench.results.checked import Node
from workbench.results.fit import SHAPES
from workbench.results.growth import growths
from workbench.results.metrics import show
from workbench.results.row import Params, Row, cause_changes, describe
from workbench.results.table import Results
from workbench.results.verdict import Change, Verdict, leading, reproduce
from workbench.text import counted

FORMAT = 1
DEFAULT = bundled.DATA / "budgets.toml"
_LIMITS = ("ceiling", "floor", "growth")


@dataclass(frozen=True)
class Budget:
    entry: Node  # which errors name
    study: str
    variant: str | None  # None covers them all
    metric: str
    params: Params
    ceiling: float | None
    floor: float | None
    growth: str | None
    along: str | None

    def covers(self, row: Row) -> bool:
        wanted = self.study, self.variant or row.variant, self.metric
        same = wanted == (row.study, row.variant, row.metric)
        return same and self.params.items() <= row.params.items()


def read_budgets(path: str | Path | None = None) -> list[Budget]:
    path = Path(path or DEFAULT)
    root = Node(read_toml(path), path)
    root.format("format", FORMAT)
    if not (budgets := list(map(_budget, root.only("format", "budget").get("budget")))):
        raise root.get("budget").error("is empty")
    return budgets


def _budget(node: Node) -> Budget:
    node.only("study", "variant", "metric", "params", "along", *_LIMITS)
    if not any(key in node for key in _LIMITS):
        raise node.error("needs a ceiling, a floor or a growth")
    variant, growth, along = (
        node.get(key).text() if key in node else None for key in ("variant", "growth", "along")
    )
    if growth not in (None, *SHAPES):
        raise node.get("growth").error(f"must be one of {', '.join(SHAPES)}")
    ceiling, floor = (node.get(key).number() if key in node else None for key in _LIMITS[:2])
    params = {name: value.setting() for name, value in node.get("params", {}).items()}
    study, metric = node.get("study").text(), node.get("metric").text()
    return Budget(node, study, variant, metric, params, ceiling, floor, growth, along)


def check_budgets(results: Results | str | Path, budgets: str | Path | None = None) -> Verdict:
    """Hold results to a budgets file, or to the workbench's own."""
    loaded = results if isinstance(results, Results) else Results.load(results)
    return judge(loaded, read_budgets(budgets))


def judge(results: Results, budgets: Sequence[Budget]) -> Verdict:
    changes = [change for budget in budgets for change in _breaches(budget, results)]
    changes.sort(key=lambda change: (change.kind == "missing", -change.weight))
    return Verdict(f"{counted(len(budgets), 'budget')} checked", changes, [])


def _breaches(budget: Budget, results: Results) -> Iterator[Change]:
    if not (rows := list(filter(budget.covers, results.rows))):
        names = " ".join(
            filter(None, (budget.study, budget.variant, budget.metric, describe(budget.params)))
        )
        own = ". Pass --budgets to use your own, or --study for some of these" * (
            budget.entry.file == DEFAULT
        )
        raise budget.entry.error(f"matches no row: nothing measured {names}{own}")
    for row in rows:
        if row.value is None:
            yield Change("missing", row, "was not measured, so its budget is unchecked")
        for limit, sign, word in (
            (budget.ceiling, 1, "over its ceiling"),
            (budget.floor, -1, "under its floor"),
        ):
            if row.value is not None and limit is not None and (row.value - limit) * sign > 0:
                text = f"{show(row.value)} is {word} of {show(limit)}"
                weight = abs(row.value - limit) / (abs(limit) + 1)
                causes, command = leading(row.causes), reproduce(results, row)
                yield Change("over budget", row, text, causes, command, weight=weight)
    if budget.growth and any(row.value is not None for row in rows):
        if not (series := growths(rows, budget.along)):
            raise budget.entry.error(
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
                leading(cause_changes(each.rows[0], each.rows[-1])),
                reproduce(results, *each.rows),
                weight=1e12 * each.values[-1],
                along=each.along,
            )
