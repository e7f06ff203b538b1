"""Which boots a run needs, and what each one measures. One serves every study of a thread."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from workbench.experiment.checkouts import Checkouts
from workbench.experiment.notes import Measured
from workbench.experiment.plan import Plan
from workbench.experiment.sources import Alias
from workbench.experiment.task import Task
from workbench.experiment.variants import Variant
from workbench.results.row import Note, Params
from workbench.t3.server.heap import Heap
from workbench.t3.server.histories import Histories
from workbench.t3.server.launch import Boot, Launcher
from workbench.t3.server.own_database import choose_threads, copy_away
from workbench.t3.server.prediction import Model
from workbench.t3.server.thread import LiveThread
from workbench.t3.server.visit import HeapVisit, ThreadVisit

# Opening comes first, since the others add to the thread.
_ORDER = ("server-open", "server-delta", "server-turn")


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

    def visit(self, thread: LiveThread, plans: list[Plan], params: Params, found: Params) -> None:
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

    def measure(self, plan: Plan, visit: Variant, params: Params) -> None:
        study, folder, self.at = plan.study, self.launcher.yard.folder, (plan.study.name, params)
        task = Task(
            study.name, study.subject, study.declared(), study.measure, visit, params, folder
        )
        self.measured.append((task, task.observe(folder)))


def legs_of(
    launcher: Launcher,
    plans: Sequence[Plan],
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


def _on_a_history(histories: Histories, size: int, plans: list[Plan], leg: Leg) -> None:
    with histories.thread_of(size) as thread:
        leg.visit(thread, plans, {"activities": size}, {})


def _on_new_threads(plan: Plan, leg: Leg) -> None:
    counts = sorted(map(int, plan.values["threads"]))
    with leg.launcher.booted(Boot(records_sql=False, weighs_heap=True)) as server:
        heap = Heap(server, explain_at=counts[-1] if leg.wanted.heap_causes else None)
        for count in counts:
            leg.measure(plan, HeapVisit(leg.launcher.checkout.name, heap), {"threads": count})


def _on_a_source(
    source: Path, of_heaps: list[Plan], of_threads: list[Plan], alias: Alias | None, leg: Leg
) -> None:
    """One boot serves them all, since the copy may be many gigabytes."""
    fill = partial(copy_away, source, yard=leg.launcher.yard)
    boot = Boot(fill, records_sql=bool(of_threads), weighs_heap=True, is_private=True)
    with leg.launcher.booted(boot) as server:
        for plan in of_heaps:
            heap = Heap(server, explain_at=0 if leg.wanted.heap_causes else None, is_whole=True)
            leg.measure(plan, HeapVisit(leg.launcher.checkout.name, heap), {})
        with closing(server.connect()) as db:
            chosen = choose_threads(db, of_threads[0].threads) if of_threads else []
        for each in chosen:
            shown = alias(each.id) if alias else each.id
            text = f"Thread {shown} was chosen ({each.reason}): {each.activities:,} activities."
            leg.notes.append(Note("source", "", text))
            found = {"activities": each.activities}
            leg.visit(LiveThread(server, each.id), of_threads, {"thread": shown}, found)
