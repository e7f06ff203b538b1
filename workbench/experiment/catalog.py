"""Finding a study: a built-in one by its name, or a user's own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module

from workbench.errors import InputError, unknown
from workbench.experiment.study import Study
from workbench.experiment.variants import import_object
from workbench.plugins import Hook, study_modules

_ORDER = Hook[Sequence[str]]("STUDY_ORDER", ())


def study_names() -> list[str]:
    ordered = [name for order in _ORDER.of_each() for name in order]
    return list(dict.fromkeys([*ordered, *study_modules()]))


def find_study(given: str | Study) -> Study:
    """A user's own is given as itself, or as `module:name`."""
    if isinstance(given, Study):
        return given
    if ":" in given:
        if not isinstance(study := import_object(given), Study):
            raise InputError(f"{given!r} is not a Study")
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
