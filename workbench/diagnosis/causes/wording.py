"""What the rules share: when a size is worth a finding, and how a finding puts it."""

from workbench.diagnosis.facts import Facts
from workbench.diagnosis.subjects import Subject, described
from workbench.results.metrics import show

LEAST_BYTES, LEAST_EVENTS = 500_000, 1000


def size(count: float) -> str:
    return show(count, "bytes")


def part(facts: Facts, count: float) -> str:
    return f"{size(count)} ({facts.share(count):.0%} of all payloads)"


def named(facts: Facts, subject: Subject) -> str:
    about = described(subject, facts.names)
    return about["type"] + f" ({about['kind']})" * bool(about["kind"])


def largest_path(facts: Facts, subject: Subject) -> str:
    ranked = facts.census.contents.by_subject.most_common()
    return next((path for (each, path), _ in ranked if each == subject), "")
