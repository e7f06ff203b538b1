"""Everything that was learned of a trace, before any of it is put in words."""

from dataclasses import dataclass
from pathlib import Path

from workbench.t3.traces.culprits import Culprit, culprits_among
from workbench.t3.traces.names import thread_name
from workbench.t3.traces.reading import FileRead, Trace, read_trace
from workbench.t3.traces.series import Series, follow
from workbench.t3.traces.timeline import Timeline, timeline_of


@dataclass(frozen=True)
class Facts:
    trace: Trace
    timeline: Timeline
    followed: list[Series]
    culprits: list[Culprit]
    anonymous: bool

    def thread(self, number: int) -> str:
        return thread_name(self.trace.spans.threads[number], number, anonymous=self.anonymous)

    def file(self, file: FileRead) -> str:
        return f"file-{self.trace.files.index(file) + 1}" if self.anonymous else file.path.name


def gather(path: Path, *, anonymous: bool) -> Facts:
    trace = read_trace(path)
    timeline = timeline_of(trace.spans)
    followed = follow(timeline)
    return Facts(trace, timeline, followed, culprits_among(timeline, followed), anonymous)
