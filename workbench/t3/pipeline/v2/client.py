"""The client's half: its state, its reducer, and how it talks to a server."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import sleep
from urllib.parse import quote

from workbench.t3.pipeline.clock import NewId, random_id
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.transport.client import Client, RemoteError
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v1.model import find, upserted
from workbench.t3.pipeline.v2.author import BY_USER
from workbench.t3.pipeline.v2.commands import QUEUE, START, dispatch_mode
from workbench.t3.pipeline.v2.events import CARRIES, DETACHED, ITEM
from workbench.t3.pipeline.v2.service import ENVIRONMENT
from workbench.t3.pipeline.v2.streams import Subscription
from workbench.t3.pipeline.v2.tables import ATTEMPTS, LISTS, RUNS, THREADS
from workbench.t3.pipeline.v2.timeline import (
    INTERRUPT_REQUEST,
    Visibility,
    identity,
    renumbered,
    row,
)

# What a client holds of the sidebar.


@dataclass
class ShellState:
    sequence: int = 0
    projects: dict[str, Json] = field(default_factory=dict)
    threads: dict[str, Json] = field(default_factory=dict)

    def apply(self, item: Json) -> None:
        subject, _, verb = item["kind"].partition(".")
        if "resolvedRepositoryIdentityRoots" in item:
            self._enrich(item["snapshot"]["projects"])
        elif subject == "snapshot":
            snapshot = item["snapshot"]
            self.sequence = snapshot["snapshotSequence"]
            self.projects = {each["id"]: self._known(each) for each in snapshot["projects"]}
            self.threads = {each["id"]: each for each in snapshot["threads"]}
        elif verb and item["sequence"] > self.sequence:
            self.sequence = item["sequence"]
            rows = self.projects if subject == "project" else self.threads
            if verb == "removed":
                rows.pop(item[f"{subject}Id"], None)
            else:
                row = item[subject]
                rows[row["id"]] = self._known(row) if subject == "project" else row

    def _enrich(self, resolved: list[Json]) -> None:
        identities = {each["workspaceRoot"]: each["repositoryIdentity"] for each in resolved}
        for project_id, project in self.projects.items():
            if (root := project["workspaceRoot"]) in identities:
                self.projects[project_id] = project | {"repositoryIdentity": identities[root]}

    def _known(self, project: Json) -> Json:
        """Outside enrichment, a null identity only means that the server has not looked yet."""
        held = self.projects.get(project["id"], {})
        if project["repositoryIdentity"] or held.get("workspaceRoot") != project["workspaceRoot"]:
            return project
        return project | {"repositoryIdentity": held["repositoryIdentity"]}


# What a client holds of one thread, and how snapshots, events and pages change it.

_LIST_OF = {entity: name for name, entity in LISTS.items()}
_READ_RECEIPTS = ("thread.visited", "thread.marked-unread")


@dataclass
class ThreadState:
    projection: Json = field(repr=False)
    sequence: int
    cursor: str | None = None  # of the next older page
    watermark: int | None = None  # the highest ordinal that the server had

    @classmethod
    def from_snapshot(cls, snapshot: Json) -> "ThreadState":
        paging = snapshot.get("historyCursor"), snapshot.get("latestLocalTurnOrdinal")
        return cls(dict(snapshot["projection"]), snapshot["snapshotSequence"], *paging)

    @property
    def rows(self) -> list[Json]:
        rows: list[Json] = self.projection["visibleTurnItems"]
        return rows

    def apply(self, sequence: int, event: Json) -> None:
        if sequence <= self.sequence:
            return
        self.sequence, projection = sequence, self.projection
        entity, payload = CARRIES.get(event["type"]), event["payload"]
        if event["type"] == ITEM:
            self._apply_item(payload)
        elif event["type"] == DETACHED:
            sessions, gone = projection["providerSessions"], payload["providerSessionId"]
            projection["providerSessions"] = [each for each in sessions if each["id"] != gone]
        elif entity is THREADS:
            projection["thread"] = payload
        elif entity:
            projection[_LIST_OF[entity]] = upserted(projection[_LIST_OF[entity]], payload)
        if entity in (RUNS, ATTEMPTS) or (
            event["type"] == ITEM and payload["type"] == INTERRUPT_REQUEST
        ):
            self._recheck()
        if event["type"] not in _READ_RECEIPTS:
            projection["updatedAt"] = event["occurredAt"]

    def merge(self, page: Json) -> None:
        """Older rows go in front. What the client holds is newer than the page, and stays."""
        shown, visibility = set(map(identity, self.rows)), Visibility(self.projection)
        held = {item["id"]: item for item in self.projection["turnItems"]}
        older, added = [], []
        for each in (each for each in page["items"] if identity(each) not in shown):
            item = held.get(each["sourceItemId"]) if each["visibility"] == "local" else None
            if item is None and visibility.shows(each["item"]):
                older.append(each)
                added += [each["item"]] if each["visibility"] == "local" else []
            elif item and item["type"] == INTERRUPT_REQUEST and visibility.shows(item):
                older.append(each | {"item": item})
        self.projection["turnItems"] = [*added, *self.projection["turnItems"]]
        self.projection["visibleTurnItems"] = renumbered([*older, *self.rows])
        self.cursor = page["nextCursor"]

    def _apply_item(self, item: Json) -> None:
        local = [each["item"] for each in self.rows if each["visibility"] == "local"]
        is_shown = find(local, item["id"]) is not None
        if self.cursor and not is_shown and self._is_behind_the_window(item, local):
            if find(self.projection["turnItems"], item["id"]):
                self.projection["turnItems"] = upserted(self.projection["turnItems"], item)
            return
        self.watermark = max(self.watermark or 0, item["ordinal"])
        self.projection["turnItems"] = upserted(self.projection["turnItems"], item)
        local = [each for each in local if each["id"] != item["id"]]
        self._show([*local, item] if Visibility(self.projection).shows(item) else local)

    def _is_behind_the_window(self, item: Json, local: list[Json]) -> bool:
        """Shown now, it would sit next to rows that it does not follow. A page will bring it."""
        below_oldest = bool(local) and item["ordinal"] < local[0]["ordinal"]
        return below_oldest or (self.watermark is not None and item["ordinal"] <= self.watermark)

    def _recheck(self) -> None:
        visibility = Visibility(self.projection)
        shown = {each["sourceItemId"] for each in self.rows if each["visibility"] == "local"}
        items = self.projection["turnItems"]
        oldest = min((item["ordinal"] for item in items if item["id"] in shown), default=None)
        in_window = [
            item
            for item in items
            if not self.cursor or (oldest is not None and item["ordinal"] >= oldest)
        ]
        self._show(list(filter(visibility.shows, in_window)))

    def _show(self, local: list[Json]) -> None:
        inherited = [each for each in self.rows if each["visibility"] != "local"]
        ordered = sorted(local, key=lambda item: (item["ordinal"], item["id"]))
        rows = [*inherited, *(row(item, "local") for item in ordered)]
        self.projection["visibleTurnItems"] = renumbered(rows)


# A client's view of one thread, kept current over the real transport.

# T3's client gives up opening after 6 s. Ours must not, or a busy machine would change its counts.
_OPEN_SECONDS, RESUME_SECONDS = 120, 0.25


class ThreadView:
    def __init__(self, client: Client, thread_id: str, sleep: Callable[[float], object] = sleep):
        self.client, self.thread_id, self._sleep = client, thread_id, sleep
        self.is_deleted = self.can_page = False
        self.snapshots = 0  # that came over the socket
        self._state: ThreadState | None = None
        self._route = f"/api/orchestration/threads/{quote(thread_id, '')}"
        self._stream = -1

    @property
    def state(self) -> ThreadState:
        assert self._state is not None, "open the thread first"
        return self._state

    def open(self) -> None:
        """Over HTTP unless the thread is cached, and then subscribe from there."""
        if self._state is None:
            self.fetch()
        if not self.is_deleted:
            self.subscribe()

    def subscribe(self) -> None:
        wanted: Subscription = {"threadId": self.thread_id, "requestCompletionMarker": True}
        if self._state:
            wanted["afterSequence"] = self._state.sequence
        if self.can_page:
            wanted["acceptBoundedSnapshot"] = True
        self._stream = self.client.start("orchestration.subscribeThread", wanted)
        while not self._receive():
            pass

    def reconnect(self) -> None:
        self.client.disconnect()
        self.subscribe()

    def follow(self, through: int) -> None:
        """Apply live events up to a sequence, resuming if the server cuts the stream off."""
        while self.state.sequence < through:
            try:
                self._receive()
            except RemoteError as error:
                if error.code != "subscriber_too_slow":
                    raise
                self._sleep(RESUME_SECONDS)
                self.subscribe()

    def fetch(self) -> None:
        """If both routes fail, the subscription brings a snapshot."""
        for route in (f"{self._route}/bounded", self._route):
            try:
                body = self.client.get(route, _OPEN_SECONDS)
                self._state = ThreadState.from_snapshot(body)
                self.can_page = "historyCursor" in body
                return
            except RemoteError as error:
                self.is_deleted = error.code == "thread_not_found"
                if self.is_deleted or error.status != 404:
                    return
            except (KeyError, TypeError, ValueError):
                continue  # not a snapshot, so perhaps an older server's catch-all page
            except OSError:
                return

    def _receive(self) -> bool:
        """Apply one chunk. True if it ended the catching up."""
        items = self.client.next_chunk(self._stream)
        for item in items:
            if item["kind"] == "snapshot":
                self._state = ThreadState.from_snapshot(item)
                self.snapshots += 1
            elif item["kind"] == "event":
                self.state.apply(item["sequence"], item["event"])
        return any(item["kind"] == "synchronized" for item in items)


# What a user can do. Against an older server, most actions must fetch the whole thread first.


def server_resolves(client: Client) -> bool:
    try:
        return client.get(ENVIRONMENT)["capabilities"].get("serverResolvedCommandContext") is True
    except RemoteError:
        return False


@dataclass
class Actions:
    client: Client
    thread_id: str
    server_resolves: bool
    new_id: NewId = random_id

    def send(self, text: str, how: str = "auto", **fields: object) -> int:
        """`how` is auto, steer, restart, queue or start."""
        return self.dispatch(self.message(text, how, **fields))

    def message(self, text: str, how: str = "auto", **fields: object) -> Json:
        if how == "start":
            mode: Json = {"dispatchMode": START}
        elif not self.server_resolves:
            mode = {"dispatchMode": dispatch_mode(how, self._fetch())}
        elif how == "queue":
            mode = {"dispatchMode": QUEUE}
        else:
            mode = {"deliveryIntent": how, "dispatchMode": START}
        body = {"messageId": self.new_id(), "text": text, "attachments": []}
        return {"type": "message.dispatch", **BY_USER, **body, **mode, **fields}

    def select_model(self, selection: Json) -> int:
        stays = self.server_resolves or (
            self._fetch()["thread"]["providerInstanceId"] == selection["instanceId"]
        )
        type = "thread.model-selection.set" if stays else "provider.switch"
        return self.dispatch({"type": type, "modelSelection": selection})

    def roll_back(self, checkpoint_id: str, scope_id: str) -> int:
        if not self.server_resolves:
            self._require_ready(checkpoint_id)
        named = {"checkpointId": checkpoint_id, "scopeId": scope_id}
        return self.dispatch({"type": "checkpoint.rollback", **named})

    def dispatch(self, command: Json) -> int:
        ids = {"commandId": self.new_id(), "threadId": self.thread_id}
        return int(self.client.call("orchestration.dispatchCommand", ids | command)["sequence"])

    def _require_ready(self, checkpoint_id: str) -> None:
        checkpoint = find(self._fetch()["checkpoints"], checkpoint_id)
        if checkpoint is None or checkpoint["status"] != "ready":
            raise Rejected("the checkpoint is not ready")

    def _fetch(self) -> Json:
        wanted = {"threadId": self.thread_id}
        projection: Json = self.client.call("orchestration.getThreadProjection", wanted)
        return projection
