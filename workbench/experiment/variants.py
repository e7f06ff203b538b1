"""Finding a variant from what a user gave: a name, `module:name`, a class or an object."""

import importlib
import sys
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any, Protocol

from workbench.base.errors import InputError, unknown

Job = type | tuple[type, ...] | None  # the Protocol that a variant must meet, or any of several


class Variant(Protocol):
    """One way to do the job that a study measures."""

    @property
    def name(self) -> str: ...


def resolve_variants(given: object, built_in: Iterable[Any], job: Job = None) -> list[Any]:
    """One name may stand for several designs, which apply to different points."""
    known = list(built_in)
    named = [each for each in known if isinstance(given, str) and each.name == given]
    return named or [resolve_variant(given, known, job)]


def resolve_variant(given: object, built_in: Iterable[Any], job: Job = None) -> Any:
    known = {variant.name: variant for variant in built_in}
    variant = given
    if isinstance(given, str):
        if given in known:
            return known[given]
        if ":" not in given:
            raise unknown("variant", given, [*known, "or module:name"])
        variant = import_object(given)
    if isinstance(variant, type):
        variant = variant()
    name = getattr(variant, "name", None)
    if not isinstance(name, str):
        raise InputError(f"variant {given!r} needs a `name`")
    if job is not None and not isinstance(variant, job):
        job = job[0] if isinstance(job, tuple) else job
        methods = [each for each in vars(job) if not each.startswith("_")]
        raise InputError(f"variant {name!r} is not a {job.__name__}: it needs {', '.join(methods)}")
    return variant


def import_object(reference: str) -> object:
    """`module:name`, where the module may be in the working directory."""
    module, _, name = reference.partition(":")
    if module.endswith(".py"):
        raise InputError(f"give a module, and not its file: {Path(module).stem}:{name}")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise InputError(f"cannot load {reference!r}: {type(error).__name__}: {error}") from error
