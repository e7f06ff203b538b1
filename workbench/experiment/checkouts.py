"""Studies of a real program. Its subject knows how to start and drive it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import InputError
from workbench.experiment.plan import Plan
from workbench.experiment.study import Alias
from workbench.plugins import Hook
from workbench.results.table import Results


@dataclass(frozen=True)
class Checkouts:
    given: Sequence[str] = ()  # folders or commands, each of which may begin with `NAME=`
    node: str | None = None
    heap_causes: bool = False
    predicts: bool = False  # whether the subject's model is run beside them
    keep: Path | None = None  # a new folder, for a recording of the largest point


Runner = Callable[[Sequence[Plan], Checkouts, Path | None, Alias | None], Results]
_RUNNER = Hook[Runner | None]("measure_checkouts", None)


def check_checkouts(plans: Sequence[Plan], checkouts: Checkouts) -> None:
    needing = [plan.study.name for plan in plans if plan.study.needs_checkout]
    if needing and not checkouts.given:
        raise InputError(f"study {needing[0]!r} measures a real server; give it a --checkout")
    if not needing and checkouts.keep:
        raise InputError(f"study {plans[0].study.name!r} keeps no recording; the server studies do")
    if not needing and (checkouts.given or checkouts.node or checkouts.heap_causes):
        raise InputError(f"study {plans[0].study.name!r} takes no checkout; the server studies do")


def run_on_checkouts(
    plans: Sequence[Plan], checkouts: Checkouts, source: Path | None, alias: Alias | None
) -> Results:
    if (runner := _RUNNER.of(plans[0].study.subject)) is None:
        raise InputError(f"nothing that is installed runs study {plans[0].study.name!r}")
    return runner(plans, checkouts, source, alias)
