"""Measures the server studies on each checkout, in as few boots as will do."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from workbench.base.errors import InputError, PointFailed
from workbench.base.progress import progress_bar
from workbench.diagnosis.names import ANONYMOUS_SOURCE
from workbench.experiment.gathering import Measured, gathered
from workbench.experiment.plan import SweepPlan
from workbench.experiment.study import Alias
from workbench.experiment.subject import LiveOptions
from workbench.experiment.task import Task
from workbench.experiment.variants import Variant
from workbench.recording.folder import new_recording
from workbench.results import environment
from workbench.results.row import Note, Params, describe, several
from workbench.results.table import Results
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.heap import Heap
from workbench.t3.server.histories import Histories
from workbench.t3.server.launch import Boot, Launcher
from workbench.t3.server.own_database import choose_threads, copy_away
from workbench.t3.server.prediction import Model
from workbench.t3.server.scratch import private_yard
from workbench.t3.server.thread import LiveThread
from workbench.t3.server.visit import HeapVisit, ThreadVisit

# Which boots a run needs, and what each one measures. One serves every study of a thread.

# Opening comes first, since the others add to the thread.
_ORDER = ("server-open", "server-delta", "server-turn")


@dataclass(frozen=True)
class Checkouts:
    given: Sequence[str]  # folders or commands, each of which may begin with `NAME=`
    node: str | None
    heap_causes: bool
    predicts: bool  # whether our model is run beside them
    keep: Path | None  # a new folder, for a recording of the largest point


@dataclass
class Leg:
    """One boot."""

    launcher: Launcher
    wanted: Checkouts
    route: Callable[["Leg"], None]
    at: tuple[str, Params]  # the study and the point under way, for a failure to name
    measured: Measured = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    callers: dict[str, dict[str, str]] = field(default_factory=dict)
    keeps_in: Path | None = None

    def travel(self) -> None:
        self.route(self)

    def visit(
        self, thread: LiveThread, plans: list[SweepPlan], params: Params, found: Params
    ) -> None:
        server, name = thread.server, self.launcher.checkout.name
        server.keeps_in = self.keeps_in
        path = server.database.with_name(f"model-{len(self.measured)}.sqlite")
        visit = ThreadVisit(
            name, thread, Model(thread, path) if self.wanted.predicts else None, found
        )
        for plan in sorted(
            plans, key=lambda plan: (*_ORDER, plan.study.name).index(plan.study.name)
        ):
            self.measure(plan, visit, params)
            self.callers[f"{plan.study.name} {name}"] = server.callers
        self.notes += [Note("remark", self.at[0], f"{name}: {text}") for text in server.remarks]

    def measure(self, plan: SweepPlan, visit: Variant, params: Params) -> None:
        study, folder, self.at = plan.study, self.launcher.yard.folder, (plan.study.name, params)
        task = Task(
            study.name, study.subject, study.declared(), study.measure, visit, params, folder
        )
        self.measured.append((task, task.observe(folder)))


def _legs_of(
    launcher: Launcher,
    plans: Sequence[SweepPlan],
    wanted: Checkouts,
    source: Path | None,
    alias: Alias | None,
) -> list[Leg]:
    """The longest comes last."""
    of_heaps = [plan for plan in plans if plan.study.job is HeapVisit]
    of_threads = [plan for plan in plans if plan.study.job is not HeapVisit]
    leg = partial(Leg, launcher, wanted)
    if source:
        route = partial(_on_a_source, source, of_heaps, of_threads, alias)
        return [leg(route, (plans[0].study.name, {}))]
    sizes = sorted({int(size) for plan in of_threads for size in plan.values["activities"]})
    histories, legs = Histories(launcher, sizes), []
    for size in sizes:
        own = [plan for plan in of_threads if size in plan.values["activities"]]
        legs.append(
            leg(
                partial(_on_a_history, histories, size, own),
                (own[0].study.name, {"activities": size}),
            )
        )
    heaps = [leg(partial(_on_new_threads, plan), (plan.study.name, {})) for plan in of_heaps]
    return [*legs[:-1], *heaps, *legs[-1:]]


def _on_a_history(histories: Histories, size: int, plans: list[SweepPlan], leg: Leg) -> None:
    with histories.thread_of(size) as thread:
        leg.visit(thread, plans, {"activities": size}, {})


def _on_new_threads(plan: SweepPlan, leg: Leg) -> None:
    counts = sorted(map(int, plan.values["threads"]))
    with leg.launcher.booted(Boot(records_sql=False, weighs_heap=True)) as server:
        heap = Heap(server, explain_at=counts[-1] if leg.wanted.heap_causes else None)
        for count in counts:
            leg.measure(plan, HeapVisit(leg.launcher.checkout.name, heap), {"threads": count})


def _on_a_source(
    source: Path,
    of_heaps: list[SweepPlan],
    of_threads: list[SweepPlan],
    alias: Alias | None,
    leg: Leg,
) -> None:
    """One boot serves them all, since the copy may be many gigabytes."""
    fill = partial(copy_away, source, yard=leg.launcher.yard)
    boot = Boot(fill, records_sql=bool(of_threads), weighs_heap=True, is_private=True)
    with leg.launcher.booted(boot) as server:
        for plan in of_heaps:
            heap = Heap(server, explain_at=0 if leg.wanted.heap_causes else None, is_whole=True)
            leg.measure(plan, HeapVisit(leg.launcher.checkout.name, heap), {})
        with closing(server.connect()) as db:
            chosen = choose_threads(db, of_threads[0].parts) if of_threads else []
        for each in chosen:
            shown = alias(each.id) if alias else each.id
            text = f"Thread {shown} was chosen ({each.reason}): {each.activities:,} activities."
            leg.notes.append(Note("source", "", text))
            found = {"activities": each.activities}
            leg.visit(LiveThread(server, each.id), of_threads, {"thread": shown}, found)


# Measures the server studies on each checkout, and gathers what its boots found.

_AT_ONCE = 3  # servers. Each spends much of its time waiting to be seen idle


def measure_checkouts(
    plans: Sequence[SweepPlan], options: LiveOptions, source: Path | None, alias: Alias | None
) -> Results:
    checkout, node, keep = (options.get(name) for name in ("checkout", "node", "keep"))
    if not checkout:
        raise InputError(
            f"study {plans[0].study.name!r} measures a real server; give it a --checkout"
        )
    wanted = Checkouts(
        list(map(str, [checkout] if isinstance(checkout, Path) else several(checkout))),
        str(node) if node else None,
        bool(options.get("heap_causes")),
        bool(options.get("predicts")),
        Path(str(keep)) if keep else None,
    )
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
    plans: Sequence[SweepPlan],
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
            legs += (own := _legs_of(launcher, plans, wanted, source, alias))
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
