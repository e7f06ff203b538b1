"""The findings about a T3 file, worst first, without those that only repeat a worse one."""

from workbench.diagnosis.applying import apply_rules
from workbench.diagnosis.finding import Finding
from workbench.t3.diagnosis import rules
from workbench.t3.diagnosis.facts import Facts

# These say only that something is large or frequent. A worse finding about it has said why.
_SYMPTOMS = ("repeated-content", "bulky-field", "event-storm", "sudden-growth")


def findings(facts: Facts) -> list[Finding]:
    ranked, explained = [], set()
    for finding in apply_rules(facts, rules):
        subject = finding.evidence.get("type"), finding.evidence.get("kind")
        if finding.cause not in _SYMPTOMS or subject not in explained:
            ranked.append(finding)
        explained.add(subject)
    return ranked
