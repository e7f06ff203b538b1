"""From what a user asked for, or what budgets need, to the points that will be measured."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING

from workbench.base.errors import InputError, unknown
from workbench.experiment.catalog import find_study, references_to, studies
from workbench.experiment.study import PART, Study
from workbench.experiment.variants import Variant, resolve_variant, resolve_variants
from workbench.results.change import ON_A_CHECKOUT
from workbench.results.row import RECORDED, Params, Setting, describe, several

if TYPE_CHECKING:
    from workbench.results.budgets import Budget

# From what a user asked for to the points that will be measured.

_MOST_WRITTEN_BYTES = 16 * 10**9


@dataclass(frozen=True)
class SweepPlan:
    study: Study
    variants: Sequence[Variant]
    values: Mapping[str, Sequence[Setting]]
    parts: Sequence[str] = ()  # of a source, if some were asked for
    references: Mapping[str, str] = field(default_factory=dict)  # `module:name`s, by name

    def points(self) -> Iterator[tuple[Variant, Params]]:
        for variant, values in product(self.variants, product(*self.values.values())):
            params = dict(zip(self.values, values, strict=True))
            if self.study.applies is None or self.study.applies(variant, params):
                yield variant, params


def _study_on_source(study: Study) -> Study:
    if study.on_source is None:
        raise InputError(f"study {study.name!r} makes its own workload, and takes no source")
    return replace(study, **study.on_source)


def make_plan(
    study: str | Study,
    variants: object = None,
    settings: Mapping[str, object] | None = None,
    *,
    full: bool = False,
    on_source: bool = False,
) -> SweepPlan:
    asked = study, *(several(variants) if variants else ())
    study = _study_on_source(find_study(study)) if on_source else find_study(study)
    if variants and study.is_live:
        raise InputError(f"the variants of {study.name} are its checkouts; name one as NAME=PATH")
    given = {name: several(values) for name, values in (settings or {}).items()}
    parts = [str(each) for each in given.pop(PART, ())] if on_source else []
    names = [parameter.name for parameter in study.parameters]
    for name, values in given.items():
        if name not in names:
            raise unknown(f"{study.name} parameter", name, [*names, PART] if on_source else names)
        if not values:
            raise InputError(f"{name} needs at least one value")
    references = references_to(asked, study.variants)
    if study.is_live:
        references[study.name] = f"{references.get(study.name, '')} {ON_A_CHECKOUT}".strip()
    plan = SweepPlan(
        study,
        _variants(study, several(variants)) if variants else study.variants,
        {
            each.name: list(
                dict.fromkeys(map(each.check, given.get(each.name) or each.values(full=full)))
            )
            for each in study.parameters
        },
        list(dict.fromkeys(parts)),
        references,
    )
    if not study.is_live:  # whose variants are the checkouts
        _check_points(plan)
    return plan


def _check_points(plan: SweepPlan) -> None:
    taken = Counter((variant.name, describe(params)) for variant, params in plan.points())
    if not taken:
        raise InputError("none of those variants applies to those settings")
    (name, _), count = taken.most_common(1)[0]
    if count > 1:
        raise InputError(f"two variants are named {name!r}; give yours its own `name`")
    for _, params in plan.points():
        if plan.study.writes and (size := plan.study.writes(params)) > _MOST_WRITTEN_BYTES:
            raise InputError(
                f"{describe(params)} would write about {size / 1e9:,.0f} GB; "
                f"one point may write {_MOST_WRITTEN_BYTES // 10**9} GB"
            )


def make_plans(
    names: Sequence[str] = (),
    variants: Sequence[str] = (),
    *,
    full: bool = False,
    on_source: bool = False,
    live: bool = False,
) -> list[SweepPlan]:
    """Several studies at their defaults, or all. Each takes those of the variants that it can."""
    given = list(dict.fromkeys(names)) or [
        study.name
        for study in studies()
        if study.is_live == live and (study.on_source is not None or not on_source)
    ]
    chosen = list(map(find_study, given))
    taken = {study.name: [each for each in variants if _takes(study, each)] for study in chosen}
    for variant in set(variants).difference(*taken.values()):
        built_in = dict.fromkeys(each.name for study in chosen for each in study.variants)
        raise unknown("variant for these studies", variant, built_in)
    return [
        make_plan(name, taken[study.name], full=full, on_source=on_source)
        for name, study in zip(given, chosen, strict=True)
        if taken[study.name] or not variants
    ]


def _takes(study: Study, variant: str) -> bool:
    if ":" in variant:
        return study.job is not None and isinstance(resolve_variant(variant, ()), study.job)
    return any(each.name == variant for each in study.variants)


def _variants(study: Study, given: list[object]) -> list[Variant]:
    found = (v for each in given for v in resolve_variants(each, study.variants, study.job))
    return list({id(variant): variant for variant in found}.values())


# What has to be measured before a set of budgets can be judged.


def plans_for(budgets: Sequence["Budget"]) -> tuple[list[SweepPlan], list["Budget"]]:
    """A plan for each study, and the budgets with any `module:name` turned into its row's name."""
    plans: dict[str, SweepPlan] = {}
    named = []
    for budget in budgets:
        if budget.study == RECORDED:
            raise budget.error("is for `record`: save its --json, and give that file to `check`")
        try:
            study = find_study(budget.study)
            settable = {each.name for each in study.parameters}
            settings = {name: value for name, value in budget.params.items() if name in settable}
            plan = make_plan(budget.study, None if study.is_live else budget.variant, settings)
        except InputError as error:
            raise budget.error(f"cannot be measured: {error}") from None
        variant = budget.variant and (plan.variants[0].name if plan.variants else budget.variant)
        named.append(replace(budget, study=plan.study.name, variant=variant))
        plans[budget.study] = _merged(plans.get(budget.study, plan), plan)
    return list(plans.values()), named


def _merged(one: SweepPlan, other: SweepPlan) -> SweepPlan:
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
