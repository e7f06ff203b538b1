"""Everything that was learned of a trace, before any of it is put in words."""

from dataclasses import dataclass
from pathlib import Path

from workbench.diagnosis.names import Names
from workbench.t3.traces.names import masked_operations
from workbench.t3.traces.series import Culprit, Series, culprits_among, follow
from workbench.t3.traces.spans import FileRead, Trace, read_trace
from workbench.t3.traces.timeline import Timeline, timeline_of


@dataclass(frozen=True)
class Facts:
    trace: Trace
    timeline: Timeline
    followed: list[Series]
    culprits: list[Culprit]
    names: Names

    def thread(self, number: int) -> str:
        return self.names.id("thread", self.trace.spans.threads[number])

    def file(self, file: FileRead) -> str:
        if self.names.is_anonymous:
            return f"file-{self.trace.files.index(file) + 1}"
        return file.path.name


def gather(path: Path, names: Names) -> Facts:
    trace = read_trace(path)
    timeline = timeline_of(trace.spans)
    if not names.shows_values:  # only now, since some names tell what kind of span it is
        trace.spans.operations[:] = masked_operations(trace.spans.operations)
    followed = follow(timeline)
    return Facts(trace, timeline, followed, culprits_among(timeline, followed), names)
