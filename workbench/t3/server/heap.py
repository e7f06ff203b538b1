"""The server's heap, as it is given more threads."""

from pathlib import Path

from workbench.probes.v8_heap import grown_by_holder, newest_object
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.server.live import LiveServer
from workbench.t3.server.thread import LiveThread, create_project, play

COMMANDS, OUTPUT_BYTES = 20, 25_000
_SNAPSHOT_PATIENCE = 5


class Heap:
    def __init__(
        self, server: LiveServer, *, explain_at: int | None, is_whole: bool = False
    ) -> None:
        """A heap snapshot stops the server for many seconds, so only one size gets its causes.

        They are of what has grown since the start, or of the `whole` heap.
        """
        self._server, self._explain_at, self.threads = server, explain_at, 0
        self._snapshot = server.database.with_name("heap.json")
        self.at_start = self.size()
        compares = explain_at is not None and not is_whole
        self._newest = newest_object(self._take_snapshot()) if compares else 0

    def size(self) -> int:
        self._server.wait_until_idle()
        return int(self._server.probe.ask("heap"))

    def grow_to(self, threads: int) -> None:
        """Each has one turn, and then its client leaves."""
        if not self.threads:
            create_project(self._server)
        while self.threads < threads:
            self.threads += 1
            thread = LiveThread.create(self._server, seeded_ids(f"thread {self.threads}")())
            play(
                thread, f"busy {thread.id}", commands=COMMANDS, deltas=1, output_bytes=OUTPUT_BYTES
            )
            thread.leave()

    def causes(self) -> dict[str, int]:
        if self._explain_at != self.threads:
            return {}
        return grown_by_holder(self._take_snapshot(), self._newest)

    def _take_snapshot(self) -> Path:
        self._server.probe.ask("snapshot", str(self._snapshot), patience=_SNAPSHOT_PATIENCE)
        return self._snapshot
