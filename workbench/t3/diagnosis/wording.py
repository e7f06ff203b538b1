"""What the rules share: when a size is worth a finding, and how a finding puts it."""

from workbench.results.metrics import show_bytes
from workbench.t3.diagnosis.facts import Facts
from workbench.t3.diagnosis.subjects import Subject, described

LEAST_EVENTS = 1000


def part(facts: Facts, count: float) -> str:
    return f"{show_bytes(count)} ({facts.share(count):.0%} of all payloads)"


def named(facts: Facts, subject: Subject) -> str:
    about = described(subject, facts.names)
    return about["type"] + f" ({about['kind']})" * bool(about["kind"])


def largest_path(facts: Facts, subject: Subject) -> str:
    ranked = facts.census.contents.by_subject.most_common()
    return next((path for (each, path), _ in ranked if each == subject), "")
