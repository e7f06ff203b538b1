"""Writing a scrubbed copy of a source, or of one of its threads."""

import gzip
from collections import defaultdict
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from workbench.errors import InputError
from workbench.files import new_file
from workbench.t3.pipeline.generations import to_json
from workbench.t3.pipeline.transport.jsontext import encode
from workbench.t3.pipeline.v2.read.timeline import fork_source
from workbench.t3.sources.reader import Source
from workbench.t3.sources.scrub.scrubber import Scrubber


def scrub(source: Source, target: Path, thread: str | None = None) -> tuple[int, str | None]:
    """Returns how many events were written, and the thread's new id."""
    with (
        new_file(target) as draft,
        draft.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, 0) if target.suffix == ".gz" else nullcontext(raw) as file,
    ):
        wanted = None if thread is None else _with_what_it_needs(source, thread)
        events, written = source.events(), 0
        first = next(events)
        # Its random ids make the secret, so a source always scrubs to the same bytes.
        scrubber = Scrubber(encode(to_json(first)))
        for event in chain([first], events):
            if wanted is None or event.aggregate_id in wanted:
                file.write(encode(to_json(scrubber.event(event))) + b"\n")
                written += 1
        _say_what_is_missing(source, wanted)
    return written, thread and scrubber.id(thread)


def _say_what_is_missing(source: Source, wanted: set[str] | None) -> None:
    if gaps := source.gaps if wanted is None else source.gaps.among(wanted):
        source.notes.append(
            f"The log is incomplete: {gaps}. A scrubbed log holds only events, so that history "
            "is missing from it, and it will not show what those threads cost."
        )


def _with_what_it_needs(source: Source, thread: str) -> set[str]:
    """The thread, those that it was forked from, and their projects."""
    needs: defaultdict[str, set[str]] = defaultdict(set)
    for event in source.events():
        needed = needs[event.aggregate_id]
        if event.type == "thread.created":
            needed.add(event.payload["projectId"])
            if event.is_v2 and (ancestor := fork_source(event.payload)):
                needed.add(ancestor["threadId"])
    if thread not in needs:
        if thread in source.gaps.threads:
            raise InputError(f"{source.path}: every event of thread {thread!r} was pruned")
        raise InputError(f"{source.path}: thread {thread!r} is unknown")
    wanted = {thread}
    while more := set().union(*(needs[each] for each in wanted)) - wanted:
        wanted |= more
    return wanted
