"""What has to be measured before a set of budgets can be judged."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.errors import InputError
from workbench.experiment.catalog import find_study
from workbench.experiment.plan import Plan, make_plan
from workbench.results.budgets import Budget
from workbench.results.reproduce import RECORDED


def plans_for(budgets: Sequence[Budget]) -> tuple[list[Plan], list[Budget]]:
    """A plan for each study, and the budgets with any `module:name` turned into its row's name."""
    plans: dict[str, Plan] = {}
    named = []
    for budget in budgets:
        if budget.study == RECORDED:
            raise budget.error("is for `record`: save its --json, and give that file to `check`")
        try:
            study = find_study(budget.study)
            settable = {each.name for each in study.parameters}
            settings = {name: value for name, value in budget.params.items() if name in settable}
            plan = make_plan(
                budget.study, None if study.needs_checkout else budget.variant, settings
            )
        except InputError as error:
            raise budget.error(f"cannot be measured: {error}") from None
        variant = budget.variant and (plan.variants[0].name if plan.variants else budget.variant)
        named.append(replace(budget, study=plan.study.name, variant=variant))
        plans[budget.study] = _merged(plans.get(budget.study, plan), plan)
    return list(plans.values()), named


def _merged(one: Plan, other: Plan) -> Plan:
    known = {each.name for each in one.variants}
    return replace(
        one,
        variants=[*one.variants, *(each for each in other.variants if each.name not in known)],
        values={
            name: list(dict.fromkeys([*values, *other.values[name]]))
            for name, values in one.values.items()
        },
        references={**one.references, **other.references},
    )
