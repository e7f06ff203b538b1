"""Writing a scenario: a function that plays something on T3's real server, and measures windows."""

import inspect
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from workbench.base.errors import InputError, unknown
from workbench.experiment.study import Observation, OnSource, Parameter, Point, Reading, Study, View
from workbench.probes.v8_heap import grown_by_holder, newest_object
from workbench.results.metrics import Metric
from workbench.results.row import Params, Setting, is_size, several
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.reporting.presentation import is_a_scenario
from workbench.t3.server import dialects
from workbench.t3.server.agents import CODEX, MODELS
from workbench.t3.server.client import SIDEBAR, Response
from workbench.t3.server.launch import Server
from workbench.t3.server.long_history import COMMANDS_PER_TURN, play_history
from workbench.t3.server.prediction import Model
from workbench.t3.server.thread import DISPATCH, NO_SUCH_ROUTE, Sidebar, Subscription, Thread
from workbench.t3.server.window import METRICS, Meter, Window

Play = Callable[..., None]

ACTIVITIES = Parameter(
    "activities",
    quick=(4, 200, 600),
    full=(4, 30, 200, 2000, 14_625),
    about="in the thread's history; a command makes two",
    least=2,
)
PROVIDER = Parameter("provider", tuple(MODELS), about="the agent that is stood in for", closed=True)

# Up to here a history is always played. Beyond, that takes hours on a server that rereads it.
_LONGEST_PLAYED = 2000
_SNAPSHOT_PATIENCE = 5
_HEAP_SLACK_BYTES = 1_000_000  # compiled code, and what V8 keeps about it


@dataclass
class Session:
    """One server as the runner sees it, with what was asked of the run."""

    server: Server
    meter: Meter
    runs_the_model: bool = False  # for predictions
    marks_objects: bool = False  # so that a later weighing can name what grew
    names_holders: bool = False  # of the heap, at this point
    found: Params = field(default_factory=dict)  # of a source's thread


class T3:
    """A running server and its client, as a scenario sees them. It starts when first used."""

    def __init__(self, session: Session) -> None:
        self.name = session.server.launcher.checkout.name
        self.threads: list[Thread] = []  # that were made here, deleted ones too
        self._session, self._server, self._meter = session, session.server, session.meter
        self._numbers = count()  # of its threads
        self._projects: dict[bool, str] = {}
        self._by_id: dict[str, Thread] = {}
        self._histories: dict[int, Thread] = {}
        self._models: dict[str, Model] = {}
        self._subscriptions: list[Subscription] = []
        self._is_stopped = False
        self._heap_before: tuple[int, int] | None = None  # its size, and its newest object
        self._windows: list[Window] = []
        self._readings: list[Reading] = []

    @property
    def runs_the_model(self) -> bool:
        return self._session.runs_the_model

    @property
    def repository(self) -> Path:
        """The workspace of threads with `git`."""
        return self._server.home / "repository"

    def thread(self, *, provider: str = CODEX, git: bool = False) -> Thread:
        """A new one, with no turn yet. With `git`, its workspace is a repository."""
        if provider not in MODELS:
            raise unknown("provider", provider, MODELS)
        server, new_id = self._started(), seeded_ids(f"thread {next(self._numbers)}")
        # A thread called "New thread" would have a title generated for it.
        command: Json = {"type": "thread.create", "commandId": new_id(), "threadId": new_id()}
        command |= {"projectId": self._project(git=git), "title": "Scratch thread", "branch": None}
        command |= {"worktreePath": None, **dialects.selection(provider), **dialects.MODES}
        with server.doing("create a thread"):
            server.client.call(DISPATCH, command | dialects.FROM_A_USER | dialects.now())
        self.threads.append(self.existing(command["threadId"], provider))
        return self.threads[-1]

    def existing(self, id: str, provider: str = CODEX) -> Thread:
        """One that is already in the database."""
        if id not in self._by_id:
            self._by_id[id] = Thread(self._started(), id, provider)
            self._subscriptions.append(self._by_id[id])
        return self._by_id[id]

    def history(self, activities: int) -> Thread:
        """A thread whose agent is running, and has made so many activities: two to a command.

        Scenarios that share a server share this thread, each adding its own turns.
        """
        if activities not in self._histories:
            thread = self._histories[activities] = self.thread()
            commands = -(-activities // 2)
            if activities > _LONGEST_PLAYED:
                self._meter.remarks.append(play_history(thread, commands - 2, self.restart))
                commands = 2
            # The last turn is short, so that opening ten turns is alike at any size.
            for done in range(0, commands - 2, COMMANDS_PER_TURN):
                thread.play(commands=min(COMMANDS_PER_TURN, commands - 2 - done))
            thread.play(commands=min(commands, 2))
            thread.require_stored()
        return self._histories[activities]

    def sidebar(self, *, watch: bool = True) -> Sidebar:
        """The list of threads."""
        self._subscriptions.append(sidebar := Sidebar(self._started()))
        if watch:
            sidebar.watch()
        return sidebar

    def subscribe(self, method: str, payload: Json | None = None) -> Subscription:
        """Any other stream, which is watched at once."""
        self._subscriptions.append(
            stream := Subscription(self._started(), method, payload or {}, SIDEBAR)
        )
        stream.watch()
        return stream

    def call(self, method: str, payload: Json | None = None) -> Any:
        """Any RPC."""
        with self._started().doing(f"call {method}"):
            return self._server.client.call(method, payload or {})

    def get(self, path: str) -> Response:
        """Any route, which must answer 200."""
        with self._started().doing(f"get {path}"):
            answer = self._server.client.request("GET", path)
            if answer.status != 200:
                answer.json()
        return answer

    def reconnect(self) -> None:
        """New sockets. Every stream is left, until it is watched again."""
        self._leave_all()
        self._started().client.connect()

    def stop(self) -> None:
        self._leave_all()
        self._server.stop()
        self._is_stopped = True

    def start(self) -> int:
        """The nanoseconds until it was ready."""
        self._is_stopped = False
        return self._server.start()

    def restart(self, meanwhile: Callable[[Path], object] = lambda _: None) -> None:
        """`meanwhile` is given the database while the server is down."""
        self.stop()
        meanwhile(self._server.database)
        self.start()

    def wait_until_idle(self) -> None:
        self._started().wait_until_idle()

    def wait_for_events(self, count: int) -> None:
        """Until so many more are stored, or the server stores no more."""
        head = self._server.head()
        wanted, deadline = head + count, time.monotonic() + 1
        while (now := self._server.head()) < wanted and time.monotonic() < deadline:
            head, deadline = now, deadline if now == head else time.monotonic() + 1
            time.sleep(0.005)

    @contextmanager
    def window(self, name: str = "", *, per: int = 1, timers: bool = False) -> Iterator[Window]:
        """Measure the block, from an idle server to an idle one.

        Several windows need a `name` each. Figures are divided by `per`. What the server does by
        the clock is left out, unless `timers` is set.
        """
        window = Window({**self._session.found, **({"window": name} if name else {})}, per)
        if any(each.params == window.params for each in self._windows):
            raise InputError("each window of a scenario needs a name of its own")
        self._windows.append(window)
        if not self._is_stopped:
            self._started()
        with self._meter.measuring(window, timers=timers):
            yield window

    def measure_watching(self, name: str, stream: Subscription) -> None:
        """A window around `stream.watch()`, while the server remembers Git's answers.

        It forgets them by the clock. Then it asks again, and v2 sends its sidebar a second time.
        """
        left_at = stream.last_sequence
        with self.window(name) as window:
            stream.watch()
        if window["processes"]:
            self._windows.pop()
            stream.leave()
            stream.last_sequence = left_at
            with self.window(name):
                stream.watch()

    def summary(self) -> Window:
        """A place to `note` figures that belong to no one window."""
        self._windows.append(window := Window(self._session.found))
        return window

    def predict(self, window: Window, thread: Thread) -> None:
        """In a report, put beside a window what our model makes of the same events, or opening."""
        if self.runs_the_model:
            path = self._server.home / f"model-{len(self._models)}.sqlite"
            model = self._models.setdefault(thread.id, Model(thread, path, self._meter.remarks))
            model.predict(window)

    def mark_heap(self) -> None:
        """From here on, `weigh_heap` also gives what has been added."""
        self._started()
        self._meter.take_code(is_measured=False)
        newest = newest_object(self._heap_snapshot()) if self._session.marks_objects else 0
        self._heap_before = self._heap(), newest

    def weigh_heap(self) -> None:
        """V8's heap after full collections. `--heap-causes` names its holders at the last size."""
        self._meter.take_code(is_measured=True)
        size, (before, newest) = self._heap(), self._heap_before or (0, 0)
        is_explained = self._session.names_holders
        causes = grown_by_holder(self._heap_snapshot(), newest) if is_explained else {}
        self._readings.append(Reading("heap_bytes", size, causes, self._session.found))
        if self._heap_before:
            growth = Reading("heap_growth_bytes", size - before, causes, self._session.found)
            self._readings.append(replace(growth, slack=_HEAP_SLACK_BYTES))

    def _observe(self, play: Play, settings: dict[str, Any]) -> list[Observation]:
        self._windows, self._readings = [], []
        play(self, **settings)
        self._leave_all()
        if not self._windows and not self._readings:
            raise InputError(
                f"the scenario {play.__name__} measures nothing: give it a `t3.window()`"
            )
        return [*(each for w in self._windows for each in w.observations()), *self._readings]

    def _forget_growth(self) -> None:
        """The next scenario counts only its own threads, and its own part of the heap."""
        self.threads, self._heap_before = [], None

    def _started(self) -> Server:
        if not self._server.is_running:
            self.start()
        return self._server

    def _leave_all(self) -> None:
        for each in self._subscriptions:
            each.leave()

    def _project(self, *, git: bool) -> str:
        if git not in self._projects:
            folder, new_id = self._server.home / "workspace", seeded_ids(f"project {git}")
            command = {"type": "project.create", "commandId": new_id(), "projectId": new_id()}
            root = _repository(self.repository) if git else folder
            command |= {"title": "Scratch", "workspaceRoot": str(root)}
            with self._server.doing("create a project"):
                client = self._server.client
                answer = client.request("POST", "/api/projects/mutate", json=command)  # v2's way
                if answer.status in NO_SUCH_ROUTE:
                    client.call(DISPATCH, command | dialects.now())
                else:
                    answer.json()
            self._projects[git] = command["projectId"]
        return self._projects[git]

    def _heap(self) -> int:
        self.wait_until_idle()
        self._server.received.forget_content()
        return int(self._server.ask("heap"))

    def _heap_snapshot(self) -> Path:
        self.wait_until_idle()
        path = self._server.home / "heap.json"
        self._server.ask("snapshot", str(path), patience=_SNAPSHOT_PATIENCE)
        return path


def _repository(folder: Path) -> Path:
    folder.mkdir()
    (folder / "README.md").write_text("A workspace.\n", encoding="utf-8")
    who = ["-c", "user.name=workbench", "-c", "user.email=workbench@localhost"]
    alone = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1"}
    for words in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=Start"]):
        subprocess.run(
            ["git", *who, *words], cwd=folder, env=alone, check=True, capture_output=True
        )
    return folder


@dataclass(frozen=True)
class Scenario:
    """A scenario's `measure`, with what the runner must know of it."""

    play: Play
    grows: bool = False
    starts_empty: bool = False

    def __call__(self, point: Point[T3]) -> list[Observation]:
        t3, settings = point.variant, dict[str, Any](point.params)
        if self.takes_a_thread:
            settings["thread"] = t3.existing(settings["thread"])
        return t3._observe(self.play, settings)

    @property
    def __wrapped__(self) -> Play:
        return self.play

    @property
    def takes_a_thread(self) -> bool:
        return "thread" in inspect.signature(self.play).parameters


def scenario(
    question: str,
    *parameters: Parameter,
    grows: bool = False,
    starts_empty: bool = False,
    metrics: Sequence[Metric] = (),
    views: Sequence[View] = (),
    on_source: Play | None = None,
    **settings: Setting | Sequence[Setting],
) -> Callable[[Play], Study]:
    """Make a study of a function that takes a `T3`, and one value of each setting.

    Each size is played on a fresh server, which other scenarios may use before and after. One that
    `grows` has one server for all of its sizes, from the smallest up. That may follow another that
    grows, unless it `starts_empty`. With a source, `on_source` is played instead, on a copy: once,
    or for each chosen `thread` if it takes one.
    """
    if not isinstance(question, str):
        raise InputError('give a scenario its question: `@scenario("What does … cost?")`')
    declared = [*parameters, *(Parameter(name, several(each)) for name, each in settings.items())]
    along = next((each.name for each in declared if is_size(each.quick[0])), None)
    along = along or next((each.name for each in declared), "window")
    usual = View(
        ("vm_steps", "rows_read", "wal_bytes", "socket_bytes"), along, "", {"window": None}
    )

    def study_of(play: Play) -> Study:
        taken, given = list(inspect.signature(play).parameters)[1:], [e.name for e in declared]
        if set(taken) != set(given):
            wanted = f"def {play.__name__}({', '.join(['t3', *given])})"
            raise InputError(f"a scenario takes the server, and then its settings: `{wanted}`")
        if not is_a_scenario(name := play.__name__.replace("_", "-")):
            raise InputError(f"a study of the model is called {name}: rename the scenario")
        study = Study(
            name=name,
            question=question,
            parameters=declared,
            variants=(),
            measure=Scenario(play, grows, starts_empty),
            method=" ".join((play.__doc__ or "").split()),
            views=views or (usual,),
            metrics=(*METRICS, *metrics),
            is_live=True,
            subject="t3",
        )
        return replace(study, on_source=on_source and _on_source(on_source, study.views))

    return study_of


def _on_source(play: Play, views: Sequence[View]) -> OnSource:
    measure = Scenario(play)
    own = [View(view.metrics, "thread", view.about) for view in views if measure.takes_a_thread]
    method = " ".join((play.__doc__ or "").split())
    return {"parameters": (), "measure": measure, "views": own, "method": method}
