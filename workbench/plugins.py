"""How a subject, the system under study, plugs into the general layers, which never import one.

A subject is a package beside them with a `studies` folder. It is found by its files, and imported
only when one of its studies, files or rows is at hand.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

_ROOT = Path(__file__).parent

T = TypeVar("T")


class StudyModule(NamedTuple):
    subject: str
    module: str


@cache
def subjects() -> tuple[str, ...]:
    return tuple(sorted(folder.parent.name for folder in _ROOT.glob("*/studies")))


@cache
def study_modules() -> dict[str, StudyModule]:
    """`studies/GROUP/my_name.py` is the study `my-name`, and so is `my_name/study.py` there."""
    found = {}
    for pattern in ("*/studies/*/[!_]*.py", "*/studies/*/*/study.py"):
        for path in sorted(_ROOT.glob(pattern)):
            parts = path.relative_to(_ROOT).with_suffix("").parts
            found[parts[3].replace("_", "-")] = StudyModule(
                parts[0], ".".join(("workbench", *parts))
            )
    return found


@dataclass(frozen=True)
class Hook(Generic[T]):
    """A name that a subject's package may export, and what holds when it does not."""

    name: str
    default: T

    def of(self, subject: str) -> T:
        if subject not in subjects():
            return self.default
        return getattr(import_module(f"workbench.{subject}"), self.name, self.default)

    def of_each(self) -> Iterator[T]:
        return map(self.of, subjects())
