"""What the rules share: when a size is worth a finding, and how a finding puts it."""

from workbench.diagnosis.content.paths import dominant
from workbench.diagnosis.grading import grade, sizeable
from workbench.diagnosis.names import joined, steps_of
from workbench.results.metrics import show_bytes
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.subjects import Subject, described

LEAST_EVENTS = 1000


def shrink_command(*dropped: str) -> str:
    flags = "".join(f" --drop {what}" for what in dropped)
    return f"`workbench shrink FILE --into NEW.sqlite{flags}`"


def part(facts: Facts, count: float) -> str:
    return f"{show_bytes(count)} ({facts.share(count):.0%} of all payloads)"


def named(facts: Facts, subject: Subject) -> str:
    about = described(subject, facts.names)
    return about["type"] + (f" ({about['kind']})" if about["kind"] else "")


def largest_path(facts: Facts, subject: Subject) -> str:
    """The deepest that has most of these events' bytes. With many small fields, that is shallow."""
    sizes = {
        steps_of(path): size
        for (each, path), size in facts.census.contents.by_subject.items()
        if each == subject
    }
    return joined(dominant(sizes, 0.5))


def many(events: float) -> float:
    return grade(events, LEAST_EVENTS / 2, LEAST_EVENTS)


def reaches(value: float, threshold: float) -> float:
    """In full at the threshold, and fading to nothing at 85% of it."""
    return grade(value, 0.85 * threshold, threshold)


def large_share(facts: Facts, size: float, threshold: float) -> float:
    """The share of all payloads, faded out below the threshold."""
    share = min(facts.share(size), 1)
    return share * reaches(share, threshold) * sizeable(size)
