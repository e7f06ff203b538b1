"""Causes where one event, field, type or thread has far more than its share."""

from collections import Counter
from collections.abc import Iterator

from workbench.diagnosis.applying import LEAST_BYTES
from workbench.diagnosis.finding import Finding, Saving
from workbench.results.metrics import show_bytes
from workbench.t3.diagnosis.census import OVERSIZED_BYTES
from workbench.t3.diagnosis.evidence import LogEvidence, about
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.ledger import heaviest, totals
from workbench.t3.diagnosis.subjects import ACTIVITY, ITEM, Subject
from workbench.t3.diagnosis.wording import LEAST_EVENTS, largest_path, named, part
from workbench.t3.measuring.fields import KNOWN_KEYS
from workbench.t3.measuring.fixes import SCOPED_SUMMARIES, STRIPPING

_LARGE_BYTES, _MANY_ROWS = 10_000_000, 5000
_CAP_IT = "Cap that field before it is stored, or keep it in a file and store a reference."


def oversized_events(facts: Facts) -> Iterator[Finding]:
    census = facts.census
    if census.oversized_events:
        worst = max(census.largest)
        others = f" {census.oversized_events:,} events are over {show_bytes(OVERSIZED_BYTES)}."
        yield Finding(
            "oversized-event",
            f"Event {worst.sequence}, of {named(facts, worst.subject)}, is "
            f"{show_bytes(worst.size)}, "
            f"mostly at {worst.path or 'its top level'}." + others * (census.oversized_events > 1),
            about(
                facts,
                worst.subject,
                thread=facts.thread(worst.thread),
                path=worst.path,
                sequence=worst.sequence,
                bytes=worst.size,
                events=census.oversized_events,
                total_bytes=census.oversized_bytes,
            ),
            f"Whatever reads it must hold it whole, several times over. {_CAP_IT}",
            max(0.95 * facts.share(census.oversized_bytes), 0.15),
            _on_the_wire(worst.subject, worst.size, worst.wire_bytes, "this event"),
        )


def bulky_fields(facts: Facts) -> Iterator[Finding]:
    contents = facts.census.contents
    for (subject, path), bulk in contents.bulk.items():
        if bulk.stored_bytes >= LEAST_BYTES and facts.share(bulk.stored_bytes) >= 0.25:
            _, sequence, thread = bulk.largest
            yield Finding(
                "bulky-field",
                f"About {bulk.events:,.0f} events of {named(facts, subject)} take "
                f"{part(facts, bulk.stored_bytes)}, mostly at {path or 'their top level'}.",
                about(
                    facts,
                    subject,
                    path=path,
                    bytes=round(bulk.stored_bytes),
                    thread=facts.thread(thread),
                    largest_sequence=sequence,
                ),
                _CAP_IT,
                0.8 * min(facts.share(bulk.stored_bytes), 1),
                _on_the_wire(subject, bulk.stored_bytes, bulk.wire_bytes, "these events"),
            )
    # Events of an ordinary size can add up too. Tool output always does, so it has a higher bar.
    for (subject, path), count in contents.by_subject.most_common(1):
        is_usual = set(path.replace("[]", "").split(".")) <= KNOWN_KEYS
        least, share = (_LARGE_BYTES, 0.5) if is_usual else (LEAST_BYTES, 0.25)
        if count >= least and facts.share(count) >= share:
            yield Finding(
                "bulky-field",
                f"{path}, in {named(facts, subject)}, holds about {part(facts, count)}.",
                about(facts, subject, path=path, bytes=count),
                f"Check that clients are not sent it. {_CAP_IT}",
                (0.5 if is_usual else 0.75) * min(facts.share(count), 1),
            )


def event_storms(facts: Facts) -> Iterator[Finding]:
    """Tools are told apart elsewhere; here they would hide a storm between them."""
    kinds = totals(facts.entries, lambda entry: (*entry.subject[:2], None))
    for subject, own in kinds.items():
        share = own.events / facts.total.events
        is_work = subject[1] in ("delta", "tool.completed", "command_execution")
        if own.events >= LEAST_EVENTS and share >= 0.4 and not is_work:
            among = [each for each in facts.entries if each.subject[:2] == subject[:2]]
            thread = heaviest(among, lambda each: each.thread)
            subject = heaviest(among, lambda each: each.subject)
            yield Finding(
                "event-storm",
                f"{own.events:,} events ({share:.0%} of all) are {named(facts, subject)}."
                + f" Thread {facts.thread(thread)} has the largest share." * bool(thread),
                about(
                    facts,
                    subject,
                    path=largest_path(facts, subject),
                    thread=facts.thread(thread),
                    events=own.events,
                    bytes=own.bytes,
                ),
                "Find what sends them, and have it write only when something has changed.",
                0.7 * share,
            )


def heavy_threads(facts: Facts) -> Iterator[Finding]:
    rows = Counter[str]()
    for entry in facts.served:
        rows[entry.thread] += entry.events * (entry.subject[0] in (ACTIVITY, ITEM))
    threads = totals(facts.served, lambda entry: entry.thread)
    heavy = [
        id
        for id, own in threads.items()
        if rows[id] >= _MANY_ROWS
        or own.bytes >= 5 * _LARGE_BYTES
        or (own.bytes >= _LARGE_BYTES / 2 and facts.share(own.bytes) >= 0.5 and len(threads) > 3)
    ]
    for id in heavy[:1]:
        own, is_v2 = threads[id], any(each.is_v2 for each in facts.served if each.thread == id)
        yield Finding(
            "heavy-thread",
            f"Thread {facts.thread(id)} has {part(facts, own.bytes)} in {own.events:,} events, "
            f"{rows[id]:,} of them {'item updates' if is_v2 else 'activities'}."
            + f" {len(heavy):,} threads are this heavy."
            * (len(heavy) > 1),
            LogEvidence(thread=facts.thread(id), events=own.events, bytes=own.bytes),
            "Continue in a new thread, and update T3. "
            + (
                "Older clients load a v2 thread whole."
                if is_v2
                else "Opening a v1 thread reads all of it, and older servers do on every token."
            ),
            0.55 * facts.share(own.bytes),
            facts.saving(STRIPPING if is_v2 else SCOPED_SUMMARIES, id, own.last),
        )


def _on_the_wire(subject: Subject, stored: float, sent: float, on: str) -> Saving | None:
    wire = "slimmed" if subject[0] == ACTIVITY else "stripped"
    saving = Saving("json_bytes", "raw", round(stored), wire, round(sent), on)
    return saving if saving.is_worth_telling else None


RULES = (oversized_events, bulky_fields, event_storms, heavy_threads)
