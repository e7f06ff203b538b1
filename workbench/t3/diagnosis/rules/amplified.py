"""Causes that store one thing many times over."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Unpack

from workbench.base.text import counted, show_bytes
from workbench.diagnosis.finding import FAINTEST, Finding, sizeable
from workbench.diagnosis.reader import as_text
from workbench.t3.diagnosis.events import ACTIVITY, ITEM, Family, FixName, Series, Topic
from workbench.t3.diagnosis.evidence import (
    LogEvidence,
    about,
    large_share,
    largest_path,
    many,
    named,
    part,
    reaches,
    shrink_command,
)
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.files.known_schema import LAST_MIGRATION, LATER_TABLES
from workbench.t3.files.superseded import can_drop

_TOKEN_BYTES, _LONG_MESSAGE_BYTES = 100, 16_000


class _Pattern(NamedTuple):
    cause: str
    noun: str
    advice: str


_TOOL_OUTPUT = _Pattern(
    "cumulative-tool-output",
    "tool call",
    "Each update repeats the output so far. Slim updates before storing, or keep only the last.",
)
_MESSAGE_TEXT = _Pattern(
    "cumulative-message-text",
    "message record",
    "Each update repeats the text so far. Turn token streaming off, or store updates less often.",
)
_VISITS = _Pattern(
    "visit-storm",
    "thread",
    "A client reports visits in a loop. Update it, and throttle visits.",
)
_OTHER = _Pattern(
    "superseded-rows",
    "record",
    "Only the last update of each matters. Merge them before they are stored.",
)


def _pattern(topic: Topic) -> _Pattern:
    type, kind, _ = topic
    if kind in ("tool.updated", "command_execution", "file_change", "dynamic_tool"):
        return _TOOL_OUTPUT
    if type == b"message.updated" or kind in ("assistant_message", "reasoning"):
        return _MESSAGE_TEXT
    return _VISITS if type == b"thread.visited" else _OTHER


def _fix_for(topic: Topic) -> FixName:
    if topic[0] == ACTIVITY:
        return "slim updates"
    if _pattern(topic) is _MESSAGE_TEXT:
        return "packing"
    return "stripping" if topic[0] == ITEM else "compaction"


def _about_the_stored(facts: Facts, topic: Topic) -> str:
    has_later_tables = not LATER_TABLES.isdisjoint(facts.opened.reader.columns)
    is_later = has_later_tables or max(facts.migrations, default=0) > LAST_MIGRATION
    if not can_drop(as_text(topic[0]), is_later=is_later):
        return "Those that are stored must stay, for as long as their threads do."
    return (
        f"{shrink_command('superseded')} drops the stored ones that clients are no longer shown; "
        "--dry-run says how many those are."
    )


def superseded_updates(facts: Facts) -> Iterator[Finding]:
    groups: defaultdict[tuple[_Pattern, object], list[Family]] = defaultdict(list)
    for topic, family in facts.scan.amplification.superseded.items():
        pattern = _pattern(topic)
        groups[pattern, topic if pattern is _OTHER else None].append(family)
    for (pattern, _), families in groups.items():
        count, events, stored, content = (
            sum(getattr(family, name) for family in families)
            for name in ("series", "events", "stored_bytes", "content_bytes")
        )
        weight = max(
            facts.share(stored - content) * sizeable(stored - content),
            (events - count) / facts.total.events * many(events),
        )
        if (weight := weight * reaches(weight, 0.2)) >= FAINTEST:
            worst = max((f.members["stored_bytes"] for f in families), key=lambda s: s.stored_bytes)
            yield Finding(
                pattern.cause,
                f"{events:,} updates to {counted(count, pattern.noun)} take "
                f"{part(facts, stored)}, {stored / content:,.0f} times the final size. They are "
                f"{events / facts.total.events:.0%} of all events. The worst has {worst.events:,} "
                f"events of {named(facts, worst.topic)}, in thread {facts.thread(worst.thread)}.",
                _evidence(
                    facts, worst, events=events, records=count, bytes=stored, final_bytes=content
                ),
                f"{pattern.advice} {_about_the_stored(facts, worst.topic)}",
                weight,
                facts.saving(_fix_for(worst.topic), worst.thread, worst.last, worst.first),
            )


def streamed_text(facts: Facts) -> Iterator[Finding]:
    streamed = facts.scan.amplification.streamed
    if not many(streamed.events):
        return
    share, most = streamed.events / facts.total.events, streamed.members["events"]
    are_small = reaches(_TOKEN_BYTES * streamed.events / (streamed.content_bytes or 1), 1)
    if how := many(streamed.events) * are_small * max(reaches(share, 0.35), many(most.events)):
        yield Finding(
            "token-sized-events",
            f"{streamed.events:,} events ({share:.0%} of all) are streamed text, with "
            f"{show_bytes(streamed.content_bytes / streamed.events)} of it in each. One message of "
            f"{show_bytes(most.content_bytes)} took {most.events:,}, in thread "
            f"{facts.thread(most.thread)}.",
            _evidence(
                facts,
                most,
                events=streamed.events,
                messages=streamed.series,
                bytes=streamed.stored_bytes,
                text_bytes=streamed.content_bytes,
            ),
            "Turn token streaming off, or hold text back and store it in larger pieces.",
            # Each is a commit as well, so their number counts for more than their bytes.
            how * (2 * share + facts.share(streamed.stored_bytes)) / 3,
            facts.saving("buffering", most.thread, most.last, most.first),
        )
    longest = streamed.members["rewritten_bytes"]
    how = many(streamed.events) * reaches(streamed.rewritten_bytes, facts.total.bytes)
    if how := how * reaches(streamed.rewritten_bytes / streamed.events, _LONG_MESSAGE_BYTES):
        yield Finding(
            "quadratic-append",
            "T3 rewrites a whole message for each delta. For "
            f"{show_bytes(streamed.content_bytes)} of streamed text that comes to "
            f"{show_bytes(streamed.rewritten_bytes)} (calculated, not measured: the message's "
            "length after each delta, added up). The longest message is "
            f"{show_bytes(longest.content_bytes)}, in thread {facts.thread(longest.thread)}.",
            _evidence(
                facts,
                longest,
                rewritten_bytes=streamed.rewritten_bytes,
                calculated=["rewritten_bytes"],
            ),
            "Turn token streaming off, or leave the text in the log until its message ends.",
            how * streamed.rewritten_bytes / (streamed.rewritten_bytes + facts.total.bytes),
            facts.saving("text in the log", longest.thread, longest.last, longest.first),
        )


def repeated_content(facts: Facts) -> Iterator[Finding]:
    for (topic, path), repeated in facts.scan.contents.repeated.most_common(2):
        if share := large_share(facts, repeated, 0.25):
            yield Finding(
                "repeated-content",
                f"About {part(facts, repeated)} at {path}, in {named(facts, topic)}, "
                "repeats strings that were stored before.",
                about(facts, topic, path=path, bytes=repeated),
                "Store it once and refer to it, or store only what has changed.",
                0.9 * share,
            )


def _evidence(facts: Facts, worst: Series, **more: Unpack[LogEvidence]) -> LogEvidence:
    path = "text" if worst.topic[1] == "delta" else largest_path(facts, worst.topic)
    thread, sequences = facts.thread(worst.thread), [worst.first, worst.last]
    return about(facts, worst.topic, path=path, thread=thread, sequences=sequences) | more


RULES = (superseded_updates, streamed_text, repeated_content)
