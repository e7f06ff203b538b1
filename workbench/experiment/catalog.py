"""Finding a study, built in or a user's own, and naming it so that a run can be reproduced."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from inspect import unwrap
from typing import Any

from workbench.base.errors import InputError, unknown
from workbench.base.subjects import study_modules, subject_names
from workbench.experiment.study import Study
from workbench.experiment.variants import Variant, import_object, resolve_variant
from workbench.results.change import IN_PYTHON_ONLY
from workbench.results.presentation import presentation_of

# Finding a study: a built-in one by its name, or a user's own.


def study_names() -> list[str]:
    ordered = [name for each in subject_names() for name in presentation_of(each).study_order]
    return list(dict.fromkeys([*ordered, *study_modules()]))


def find_study(given: str | Study) -> Study:
    """A user's own is given as itself, or as `module:name`."""
    if isinstance(given, Study):
        return given
    if ":" in given:
        if not isinstance(study := import_object(given), Study):
            raise InputError(
                f'{given!r} is not a Study; a function becomes one with `@scenario("A question?")`'
            )
        return study
    if given not in study_modules():
        raise unknown("study", given, [*study_names(), "or module:name"])
    subject, module = study_modules()[given]
    built_in: Study = import_module(module).STUDY
    return replace(built_in, subject=subject)


def built_in_modules(chosen: Iterable[Study]) -> list[str]:
    return [each.module for study in chosen if (each := study_modules().get(study.name))]


def studies() -> list[Study]:
    return list(map(find_study, study_names()))


# How to ask again for a user's own study or variant, so that a run can be reproduced.


def references_to(asked: Iterable[Any], built_in: Sequence[Variant]) -> dict[str, str]:
    """By name: a `module:name`, whose module is `__main__` where no command could import it."""
    found: dict[str, str] = {}
    for each in asked:
        if isinstance(each, str):
            found |= {resolve_variant(each, ()).name: each} if ":" in each else {}
        elif not any(each is known for known in built_in):
            found[resolve_variant(each, ()).name] = _reference(each)
    return found


def _reference(given: Any) -> str:
    is_plain = isinstance(given, type) or getattr(given, "__dict__", None) == {}
    kind = given if isinstance(given, type) else type(given)
    home = getattr(unwrap(given.measure) if isinstance(given, Study) else kind, "__module__", "")
    for module in filter(None, map(sys.modules.get, (home, IN_PYTHON_ONLY))):
        for name, value in list(vars(module).items()):
            if not name.startswith("_") and (value is given or (is_plain and value is kind)):
                return f"{module.__name__}:{name}"
    return f"{IN_PYTHON_ONLY}:{kind.__name__ if is_plain else f'your_{kind.__name__}'}"
