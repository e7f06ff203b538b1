"""Plays scenarios on each checkout, on as few servers as will do."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain, product
from pathlib import Path

from workbench.base.errors import InputError, option
from workbench.base.progress import progress_bar
from workbench.base.text import place_in_code
from workbench.diagnosis.names import ANONYMOUS_SOURCE
from workbench.experiment.gathering import Measured, gathered
from workbench.experiment.plan import SweepPlan
from workbench.experiment.study import PART, Alias
from workbench.experiment.subject import LiveOptions
from workbench.experiment.task import Task
from workbench.recording.code import CodeCounts
from workbench.recording.folder import new_recording
from workbench.results import environment
from workbench.results.row import Note, Params, describe, is_size, several
from workbench.results.table import Results, scenario_key
from workbench.t3.server.checkout import find_checkouts
from workbench.t3.server.faults import ServerFault
from workbench.t3.server.launch import FAULTS, Launcher, ProvidersLeftOn, Server
from workbench.t3.server.own_database import choose_threads, copy_away
from workbench.t3.server.scenario import T3, Scenario, Session
from workbench.t3.server.scratch import private_scratch
from workbench.t3.server.window import Meter

_AT_ONCE = 4  # servers. Each spends much of its time waiting to be seen idle
_MOST_FAILURES = 3  # after which a server is taken to be broken, rather than a scenario

Step = tuple[SweepPlan, Params]


@dataclass(frozen=True)
class _Wanted:
    checkouts: Sequence[str]  # folders or commands, each of which may begin with `NAME=`
    node: str | None
    heap_causes: bool
    predicts: bool  # whether our model is run beside them
    source: Path | None
    alias: Alias | None
    code: CodeCounts | None  # receives the lines that ran, of the files that it names


def measure_checkouts(
    plans: Sequence[SweepPlan], options: LiveOptions, source: Path | None, alias: Alias | None
) -> Results:
    checkout, node, keep = (options.get(name) for name in ("checkout", "node", "keep"))
    if not checkout:
        name = plans[0].study.name
        missing = option("a --checkout", "checkout=PATH")
        raise InputError(f"study {name!r} measures a real server; give it {missing}")
    given = list(map(str, [checkout] if isinstance(checkout, Path) else several(checkout)))
    flags = bool(options.get("heap_causes")), bool(options.get("predicts"))
    code = each if isinstance(each := options.get("code"), CodeCounts) else None
    wanted = _Wanted(given, str(node) if node else None, *flags, source, alias, code)
    if not keep:
        return _measure(plans, wanted, None)
    if len(given) > 1:
        one = option("--keep one --checkout", "one checkout with keep=")
        raise InputError(f"a recording is of one server; give {one}")
    with new_recording(Path(str(keep))) as folder:
        results = _measure(plans, wanted, folder)
        for note in results.notes:
            if note.kind == "failure":
                raise InputError(f"no recording was kept, since {note.text}")
        if "statements" not in results.distinct("metric"):
            name, to_keep = plans[0].study.name, option("--keep", "keep")
            raise InputError(f"study {name!r} watches no SQL, so has nothing to {to_keep}")
        return results


def _measure(plans: Sequence[SweepPlan], wanted: _Wanted, recording: Path | None) -> Results:
    checkouts, schedule = find_checkouts(wanted.checkouts, wanted.node), _schedule(plans, wanted)
    about = {key: environment.runtime()[key] for key in ("platform", "workbench")}
    about |= _predecessors(schedule)
    runs, notes = list[_Run](), list[Note]()
    for checkout in checkouts:
        with private_scratch() as scratch:
            launcher = Launcher(checkout, scratch)
            runs += (own := [_Run(launcher, wanted, steps) for steps in schedule])
            own[-1].keeps_in = recording
            _play_all(own, launcher)
        given = {} if wanted.alias else {"checkout": checkout.given}
        suffix = f" of {checkout.name}" if len(checkouts) > 1 else ""
        known = given | checkout.revision() | launcher.versions
        about |= {key + suffix: value for key, value in known.items()}
        if hosts := ", ".join(sorted(launcher.blocked_hosts)):
            text = f"{checkout.name} tried to reach {hosts}, and was stopped."
            notes.append(Note("remark", plans[0].study.name, text))
    if wanted.source:
        about["source"] = ANONYMOUS_SOURCE if wanted.alias else wanted.source.name
        plans = [replace(plan, values={PART: ()}) for plan in plans]
    order = [plan.study.name for plan in plans]
    measured = [each for run in runs for each in run.measured]
    measured.sort(key=lambda each: order.index(each[0].study))
    remarks = dict.fromkeys([*(note for run in runs for note in run.notes), *notes])
    # The largest point comes last, and so has the say.
    callers = {series: each for run in runs for series, each in run.callers.items()}
    return replace(gathered(plans, measured, about, remarks, wanted.alias), callers=callers)


def _scenario(plan: SweepPlan) -> Scenario:
    if not isinstance(plan.study.measure, Scenario):
        raise InputError(f"study {plan.study.name!r} is no scenario; make it with `@scenario`")
    return plan.study.measure


def _schedule(plans: Sequence[SweepPlan], wanted: _Wanted) -> list[list[Step]]:
    """The steps of each server."""
    if wanted.source:  # whose copy may be many gigabytes. What needs no thread needs it untouched
        return [[(plan, {}) for plan in sorted(plans, key=lambda p: _scenario(p).takes_a_thread)]]
    growing = [plan for plan in plans if _scenario(plan).grows]
    return [*_one_after_another(growing), *_by_size([p for p in plans if p not in growing])]


def _sizes(plan: SweepPlan) -> list[list[Step]]:
    """The steps of each size, from the smallest up."""
    sizes: dict[tuple[object, ...], list[Step]] = {}
    for values in product(*plan.values.values()):
        params = dict(zip(plan.values, values, strict=True))
        sizes.setdefault(tuple(filter(is_size, values)), []).append((plan, params))
    return [sizes[each] for each in sorted(sizes)]


def _one_after_another(plans: Sequence[SweepPlan]) -> list[list[Step]]:
    servers: list[list[Step]] = []
    for plan in sorted(plans, key=lambda plan: not _scenario(plan).starts_empty):
        if not servers or _scenario(plan).starts_empty:
            servers.append([])
        servers[-1] += chain(*_sizes(plan))
    return servers


def _by_size(plans: Sequence[SweepPlan]) -> list[list[Step]]:
    """The first server has every scenario's smallest size, and so on.

    Scenarios with more sizes go first, so that all sizes of one follow the same others. The points
    of those with one size then even out the servers.
    """
    scenarios = sorted(map(_sizes, plans), key=len, reverse=True)
    servers: list[list[Step]] = [[] for _ in scenarios[0]] if scenarios else []
    for sizes in scenarios:
        for place, steps in enumerate(sizes):
            for step in steps:
                (servers[place] if len(sizes) > 1 else min(servers, key=len)).append(step)
    return servers


def _predecessors(schedule: list[list[Step]]) -> dict[str, str]:
    """What earlier scenarios leave on a server moves counts, so only like runs may be compared."""
    earlier: dict[str, list[str]] = {}
    for steps in schedule:
        names = list(dict.fromkeys(plan.study.name for plan, _ in steps))
        for place, name in enumerate(names):
            earlier.setdefault(scenario_key(name), []).extend(names[:place])
    return {
        key: f"after {', '.join(dict.fromkeys(names))}" if names else "first"
        for key, names in earlier.items()
    }


def _play_all(runs: Sequence["_Run"], launcher: Launcher) -> None:
    steps = sum(len(run.steps) for run in runs)
    with (
        progress_bar(f"Measuring {launcher.checkout.name}", steps, "points") as bar,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        try:
            longest_first = sorted(runs, key=lambda run: -len(run.steps))
            for done in as_completed([pool.submit(run.play, bar.update) for run in longest_first]):
                done.result()
        finally:
            launcher.scratch.stop_everything()
            pool.shutdown(cancel_futures=True)


@dataclass
class _Run:
    """The steps of one server. After a step fails, the others go on with a new one."""

    launcher: Launcher
    wanted: _Wanted
    steps: list[Step]
    keeps_in: Path | None = None
    measured: Measured = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    callers: dict[str, dict[str, str]] = field(default_factory=dict)

    def play(self, stepped: Callable[[], object]) -> None:
        left, failures, name = list(self.steps), 0, self.launcher.checkout.name
        while left and failures < _MOST_FAILURES:
            with ExitStack() as stack:
                t3 = T3(session := self._new_session(stack))
                try:
                    while left:
                        plan, params = left[0]
                        is_last = all(later is not plan for later, _ in left[1:])
                        self._play_step(t3, session, plan, params, is_last=is_last)
                        if is_last and _scenario(plan).grows:
                            t3._forget_growth()
                        del left[0]
                        stepped()
                except ProvidersLeftOn:
                    continue
                except (InputError, CancelledError):
                    raise
                except Exception as error:
                    self.launcher.scratch.require_open()
                    (plan, params), failures = left[0], failures + 1
                    where, why = _where(params), _why(error, session.server)
                    self._fail(plan, f"{name} at {where} failed: {why}")
                    left = [step for step in left if step[0] is not plan]
        for plan, params in left:
            self._fail(plan, f"{name} at {_where(params)} was not played, after those failures")

    def _fail(self, plan: SweepPlan, text: str) -> None:
        self.notes.append(Note("failure", plan.study.name, text))

    def _new_session(self, stack: ExitStack) -> Session:
        source, wanted = self.wanted.source, self.wanted
        weighs_heap = bool(source) or _scenario(self.steps[0][0]).grows
        server = Server(self.launcher, shares_code=not weighs_heap, is_private=bool(source))
        stack.callback(server.close)
        if source:
            copy_away(source, server.userdata, self.launcher.scratch)
        meter = stack.enter_context(closing(Meter(server)))
        meter.keeps_in, meter.lines_into = self.keeps_in, wanted.code
        if wanted.code or not weighs_heap:  # counting calls keeps V8 from optimising
            lines = (
                [str(wanted.code.root / name) for name in wanted.code.lines]
                if wanted.code
                else None
            )
            server.code_wanted = {"lines": lines, "calls": not weighs_heap}
        return Session(server, meter, wanted.predicts, marks_objects=wanted.heap_causes)

    def _play_step(
        self, t3: T3, session: Session, plan: SweepPlan, params: Params, *, is_last: bool
    ) -> None:
        study, folder, meter = plan.study, self.launcher.scratch.folder, session.meter
        session.names_holders = self.wanted.heap_causes and (is_last or bool(self.wanted.source))
        meter.callers, meter.remarks[:] = {}, []
        for given, shown, found in self._points(session.server, plan, params):
            session.found = found
            task = Task(
                study.name, study.subject, study.declared(), study.measure, t3, given, folder
            )
            outcome = task.observe(folder)
            rows, predictions = (
                [replace(row, params={**row.params, **shown}) for row in each]
                for each in (outcome.rows, outcome.predictions)
            )
            outcome = replace(outcome, rows=rows, predictions=predictions)
            self.measured.append((replace(task, params={**given, **shown}), outcome))
        self.callers[f"{study.name} {t3.name}"] = meter.callers
        self.notes += [Note("remark", study.name, f"{t3.name}: {text}") for text in meter.remarks]

    def _points(
        self, server: Server, plan: SweepPlan, params: Params
    ) -> Iterator[tuple[Params, Params, Params]]:
        """What the scenario is given, what results show in its place, and what was found."""
        if not (self.wanted.source and _scenario(plan).takes_a_thread):
            yield params, {}, {}
            return
        if not server.is_running:  # a v2 server imports v1's threads as it starts
            server.start()
        with closing(server.connect()) as db:
            chosen = choose_threads(db, plan.parts)
        for each in chosen:
            shown = self.wanted.alias(each.id) if self.wanted.alias else each.id
            text = f"Thread {shown} was chosen ({each.reason}): {each.activities:,} activities."
            self.notes.append(Note("source", "", text))
            yield {PART: each.id}, {PART: shown}, {"activities": each.activities}


def _where(params: Params) -> str:
    return describe(params) or "its one point"


def _why(error: Exception, server: Server) -> str:
    """A mistake in a scenario is told apart from the server's."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [Path(__file__).parents[2] in Path(frame.filename).parents for frame in frames]
    is_a_fault = isinstance(error, ServerFault | OSError) or (
        ours[-1] and isinstance(error, FAULTS)
    )
    if is_a_fault or "aiohttp" in frames[-1].filename:
        return server.explain(error)
    frame = frames[ours.index(False)] if False in ours else frames[-1]
    detail = "" if server.is_private else f": {str(error).partition(chr(10))[0]}"
    place = place_in_code(frame.name, frame.filename, frame.lineno)
    return f"{type(error).__name__}{detail} (in {place})"
