"""A client's view of one thread, kept current over the real transport."""

from collections.abc import Callable
from time import sleep
from urllib.parse import quote

from workbench.t3.pipeline.transport.client import Client, RemoteError
from workbench.t3.pipeline.v2.client.thread_state import ThreadState
from workbench.t3.pipeline.v2.wire.thread_stream import Subscription

_OPEN_SECONDS, RESUME_SECONDS = 6, 0.25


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

    def load_earlier(self) -> bool:
        """Fetch and merge one page, if there is one."""
        if (cursor := self.state.cursor) is None:
            return False
        page = self.client.get(f"{self._route}/history", cursor=cursor)
        if self.state.cursor == cursor:  # a snapshot may have replaced the window meanwhile
            self.state.merge(page)
        return True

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
