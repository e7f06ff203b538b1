"""Finding the subjects: the systems that the workbench knows, and that no general layer imports.

A subject is a package beside those layers, with a `studies` folder and a `subject.py` that holds
its `SUBJECT`. It is imported only when one of its studies, files or rows is at hand.
"""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, TypeVar

_ROOT = Path(__file__).parents[1]

T = TypeVar("T")


class StudyModule(NamedTuple):
    subject: str
    module: str


@cache
def subject_names() -> tuple[str, ...]:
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


def load_subject(name: str, default: type[T]) -> T:
    """A user's own study has no subject, and gets the defaults."""
    if name not in subject_names():
        return default()
    subject: T = import_module(f"workbench.{name}.subject").SUBJECT
    return subject
