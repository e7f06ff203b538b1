"""The table of studies. The CLI, the report and the budgets all start here."""

from importlib import import_module

from workbench.errors import InputError, unknown
from workbench.studies.study import Study
from workbench.studies.variants import import_object

# Each is the `STUDY` of the module with its name, imported on first use.
NAMES = (
    "delta-cost",
    "snapshot-size",
    "retained-memory",
    "event-cost",
)


def find_study(given: str | Study) -> Study:
    """A built-in study by name, or a user's own as `module:name`."""
    if isinstance(given, Study):
        return given
    if ":" in given:
        study = import_object(given)
    elif given in NAMES:
        study = import_module(f"workbench.studies.{given.replace('-', '_')}").STUDY
    else:
        raise unknown("study", given, [*NAMES, "or module:name"])
    if not isinstance(study, Study):
        raise InputError(f"{given!r} is not a Study")
    return study


def studies() -> list[Study]:
    return [find_study(name) for name in NAMES]
