"""Applying rules. A rule is a function from the facts about a file to its findings."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from workbench.diagnosis.finding import Finding
from workbench.diagnosis.grading import FAINTEST

# These can be views of the same bytes. One is dropped if a worse finding has shown those.
_VIEWS = ("bulky-field", "repeated-content", "dominant-value", "bulky-table")


def apply_rules(package: ModuleType, facts: object) -> Iterator[Finding]:
    """Those in the `RULES` of each module of the package."""
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        for rule in import_module(module.name).RULES:
            yield from rule(facts)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first, without those that are too faint or only repeat a worse one."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda each: -each.weight):
        if finding.weight >= FAINTEST and not any(_shows(each, finding) for each in kept):
            kept.append(finding)
    return kept


def _shows(worse: Finding, finding: Finding) -> bool:
    shown, own = worse.evidence, finding.evidence
    if finding.cause not in _VIEWS or "type" in own or shown.get("table") != own.get("table"):
        return False
    if finding.cause == "bulky-table":
        return "column" in shown and "type" not in shown
    if finding.cause == "dominant-value":
        is_same_rows = shown.get("bytes", 0) >= 0.7 * own["bytes"]
        return is_same_rows or own["groups"][0] in shown.get("groups", ())
    shorter, longer = sorted((shown.get("path", ""), own.get("path", "")), key=len)
    return shown.get("column") == own.get("column") and longer.startswith(shorter)
