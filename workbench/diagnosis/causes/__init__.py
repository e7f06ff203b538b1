"""Rules that turn facts into findings. Each is a general measure, with a threshold."""

from workbench.diagnosis.causes import amplified, concentrated, file, kept
from workbench.diagnosis.facts import Facts
from workbench.diagnosis.result import Finding

_RULES = (
    *(file.damage, file.unreadable_rows, file.projector_lag, file.missing_indexes),
    *(file.free_pages, file.large_wal, file.bulky_envelopes, file.bulky_tables),
    *(amplified.superseded_updates, amplified.streamed_text, amplified.repeated_content),
    *(concentrated.oversized_events, concentrated.bulky_fields, concentrated.event_storms),
    *(concentrated.heavy_threads, kept.dead_threads, kept.no_retention),
    *(kept.legacy_leftovers, kept.sudden_growth),
)
# These say only that something is large or frequent. A worse finding about it has said why.
_SYMPTOMS = ("repeated-content", "bulky-field", "event-storm", "sudden-growth")


def findings(facts: Facts) -> list[Finding]:
    found = sorted((each for rule in _RULES for each in rule(facts)), key=lambda f: -f.weight)
    ranked, explained = [], set()
    for finding in found:
        subject = finding.evidence.get("type"), finding.evidence.get("kind")
        if finding.cause not in _SYMPTOMS or subject not in explained:
            ranked.append(finding)
        explained.add(subject)
    return ranked
