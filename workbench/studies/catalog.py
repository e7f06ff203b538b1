"""The table of studies. The CLI, the report and the budgets all start here."""

from importlib import import_module

from workbench.errors import InputError, unknown
from workbench.studies.study import Study
from workbench.studies.variants import import_object

# Each study is the `STUDY` of its module, which is imported on first use.
_MODULES = {
    "delta-cost": "delta_cost",
    "snapshot-size": "snapshot_size",
    "retained-memory": "retained_memory",
    "event-cost": "event_cost",
    "delivery": "delivery",
    "parity": "parity.study",
    "transfer": "transfer.study",
    "v2-wire": "v2_wire",
    "reconnect": "reconnect",
    "streamed-answer": "streamed_answer",
    "uptime": "uptime",
    "startup": "startup",
    "background": "background",
    "incidents": "incidents",
    "invariants": "invariants.study",
}
NAMES = tuple(_MODULES)


def find_study(given: str | Study) -> Study:
    """A built-in study by name, or a user's own as `module:name`."""
    if isinstance(given, Study):
        return given
    if ":" in given:
        study = import_object(given)
    elif given in NAMES:
        study = import_module(f"workbench.studies.{_MODULES[given]}").STUDY
    else:
        raise unknown("study", given, [*NAMES, "or module:name"])
    if not isinstance(study, Study):
        raise InputError(f"{given!r} is not a Study")
    return study


def studies() -> list[Study]:
    return [find_study(name) for name in NAMES]
