"""Measures the server studies on each checkout, and gathers what its boots found."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from workbench.diagnosis.names import ANONYMOUS_SOURCE
from workbench.errors import InputError, PointFailed
from workbench.experiment.checkouts import Checkouts
from workbench.experiment.gathering import gathered
from workbench.experiment.plan import Plan
from workbench.experiment.sources import Alias
from workbench.programs.recording import new_recording
from workbench.progress import progress_bar
from workbench.results import environment
from workbench.results.row import Note, describe
from workbench.results.table import Results
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.itinerary import Leg, legs_of
from workbench.t3.server.launch import Launcher
from workbench.t3.server.visit import HeapVisit
from workbench.t3.server.yard import private_yard

_AT_ONCE = 3  # servers. Each spends much of its time waiting to be seen idle


def measure_checkouts(
    plans: Sequence[Plan], wanted: Checkouts, source: Path | None, alias: Alias | None
) -> Results:
    if wanted.keep is None:
        return _measure(plans, wanted, source, alias, None)
    if len(wanted.given) > 1:
        raise InputError("a recording is of one server; give --keep one --checkout")
    if plans[0].study.job is HeapVisit:
        raise InputError(f"study {plans[0].study.name!r} watches no SQL, so has nothing to --keep")
    with new_recording(wanted.keep) as folder:
        results = _measure(plans, wanted, source, alias, folder)
        for note in results.notes:
            if note.kind == "failure":
                raise InputError(f"no recording was kept, since {note.text}")
        return results


def _measure(
    plans: Sequence[Plan],
    wanted: Checkouts,
    source: Path | None,
    alias: Alias | None,
    recording: Path | None,
) -> Results:
    checkouts, legs = find_checkouts(wanted.given, wanted.node), list[Leg]()
    about = {key: environment.runtime()[key] for key in ("platform", "workbench")}
    notes: list[Note] = []
    for checkout in checkouts:
        with private_yard() as yard:
            launcher = Launcher(checkout, yard)
            legs += (own := legs_of(launcher, plans, wanted, source, alias))
            own[-1].keeps_in = recording
            notes += _travel(own, launcher)
        given = {} if alias else {"checkout": checkout.given}
        suffix = f" of {checkout.name}" if len(checkouts) > 1 else ""
        about |= {
            k + suffix: v for k, v in (given | checkout.revision() | launcher.versions).items()
        }
        if hosts := ", ".join(sorted(launcher.blocked_hosts)):
            text = f"{checkout.name} tried to reach {hosts}, and was stopped."
            notes.append(Note("remark", plans[0].study.name, text))
    if source:
        about["source"] = ANONYMOUS_SOURCE if alias else source.name
        plans = [replace(plan, values={"thread": ()}) for plan in plans]
    order = [plan.study.name for plan in plans]
    measured = [each for leg in legs for each in leg.measured]
    measured.sort(key=lambda each: order.index(each[0].study))
    remarks = dict.fromkeys([*(note for leg in legs for note in leg.notes), *notes])
    # The largest point comes last, and so has the say.
    callers = {series: each for leg in legs for series, each in leg.callers.items()}
    return replace(gathered(plans, measured, about, remarks, alias), callers=callers)


def _travel(legs: Sequence[Leg], launcher: Launcher) -> list[Note]:
    """The first fault stops them all: the others would only meet it too."""
    name = launcher.checkout.name
    with (
        progress_bar(f"Measuring {name}", len(legs), "boots") as bar,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        try:
            running = {pool.submit(leg.travel): leg for leg in reversed(legs)}  # the longest first
            for done in as_completed(running):
                if isinstance(fault := done.exception(), PointFailed):
                    study, params = running[done].at
                    where = describe(params) or "its start"
                    return [Note("failure", study, f"{name} at {where} failed: {fault}")]
                done.result()
                bar.update()
        finally:
            launcher.yard.stop_everything()
            pool.shutdown(cancel_futures=True)
    return []
