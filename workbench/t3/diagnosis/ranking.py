"""The findings about a T3 file, worst first, without those that only repeat a worse one."""

from dataclasses import replace
from itertools import chain

from workbench.diagnosis import rules as general_rules
from workbench.diagnosis.applying import apply_rules, ranked
from workbench.diagnosis.finding import Finding
from workbench.t3.diagnosis import rules
from workbench.t3.diagnosis.evidence import with_sql
from workbench.t3.diagnosis.facts import Facts

# These say only that something is large or frequent. A worse finding about it has said why.
_SYMPTOMS = ("repeated-content", "bulky-field", "event-storm", "sudden-growth")


def findings(facts: Facts) -> list[Finding]:
    own = [replace(e, evidence=with_sql(facts, e.evidence)) for e in apply_rules(rules, facts)]
    said = {(each.cause, each.evidence.get("table")) for each in own}
    general = (
        each
        for each in apply_rules(general_rules, facts.file)
        if (each.cause, each.evidence.get("table")) not in said
    )
    kept, explained = [], set()
    for finding in ranked(chain(own, general)):
        subject = finding.evidence.get("type"), finding.evidence.get("kind")
        if finding.cause not in _SYMPTOMS or subject not in explained or subject == (None, None):
            kept.append(finding)
        explained.add(subject)
    return kept
