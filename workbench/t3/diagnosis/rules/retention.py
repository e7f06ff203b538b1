"""Causes that build up over time: what nobody will read again, and sudden growth."""

from collections.abc import Iterator
from statistics import median

from workbench.base.text import show_bytes
from workbench.diagnosis.finding import LEAST_BYTES, Finding
from workbench.t3.diagnosis.evidence import (
    LogEvidence,
    about,
    large_share,
    largest_path,
    named,
    part,
    reaches,
    shrink_command,
)
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.scan import Total, heaviest, total, totals
from workbench.t3.files.tables import IDLE_DAYS

_LEAST_DAYS = 4
_PRUNE = f"{shrink_command('deleted', 'archived')} writes a copy without them."


def dead_threads(facts: Facts) -> Iterator[Finding]:
    closed = [each for each in facts.entries if each.state in ("archived", "deleted")]
    dead, threads = total(closed), totals(closed, lambda each: each.thread)
    if share := large_share(facts, dead.bytes, 0.5):
        states = totals(closed, lambda each: each.state)
        yield Finding(
            "dead-threads",
            f"{len(threads):,} of {len(facts.threads):,} threads are archived or deleted, and "
            f"still hold {part(facts, dead.bytes)}.",
            LogEvidence(
                threads=len(threads),
                bytes=dead.bytes,
                archived_bytes=states.get("archived", Total()).bytes,
                deleted_bytes=states.get("deleted", Total()).bytes,
                thread=facts.thread(next(iter(threads))),
            ),
            f"Archiving and deleting free nothing, and start-up still loads them. {_PRUNE}",
            0.7 * share,
        )


def no_retention(facts: Facts) -> Iterator[Finding]:
    in_use = {each.thread for each in facts.entries if (each.age_days or 0) < IDLE_DAYS}
    idle = [each for each in facts.entries if each.thread and each.thread not in in_use]
    old, threads = total(idle), totals(idle, lambda each: each.thread)
    if share := large_share(facts, old.bytes, 0.5):
        yield Finding(
            "no-retention",
            f"{len(threads):,} threads have had no event for {IDLE_DAYS} days, and hold "
            f"{part(facts, old.bytes)}.",
            LogEvidence(
                threads=len(threads), bytes=old.bytes, thread=facts.thread(next(iter(threads)))
            ),
            f"T3 keeps everything for good, so archive or delete those that can go. Then {_PRUNE}",
            0.6 * share,
        )


def legacy_leftovers(facts: Facts) -> Iterator[Finding]:
    left = total(each for each in facts.entries if each.is_legacy)
    if share := large_share(facts, left.bytes, 0.25):
        yield Finding(
            "legacy-leftovers",
            f"{left.events:,} v1 events of threads that v2 has imported hold "
            f"{part(facts, left.bytes)}.",
            LogEvidence(events=left.events, bytes=left.bytes),
            "T3's compaction deletes them once a thread's transcript is imported. "
            f"{shrink_command('superseded')} does too, and gives the space back.",
            0.85 * share,
        )


def sudden_growth(facts: Facts) -> Iterator[Finding]:
    days = totals((each for each in facts.entries if each.thread), lambda each: each.age_days)
    if len(days) < _LEAST_DAYS:
        return
    (age, worst), usual = next(iter(days.items())), median(day.bytes for day in days.values())
    is_sudden = reaches(worst.bytes, 10 * max(usual, LEAST_BYTES))
    if share := is_sudden * large_share(facts, worst.bytes, 0.4):
        that_day = [each for each in facts.entries if each.age_days == age]
        topic = heaviest(that_day, lambda each: each.topic)
        yield Finding(
            "sudden-growth",
            f"One day added {part(facts, worst.bytes)}, where the median day adds "
            f"{show_bytes(usual)}. "
            f"The largest part is {named(facts, topic)}.",
            about(facts, topic, path=largest_path(facts, topic), age_days=age, bytes=worst.bytes),
            "Look at what changed that day: a version, a setting, a provider or a tool.",
            0.4 * share,
        )


RULES = (dead_threads, no_retention, legacy_leftovers, sudden_growth)
