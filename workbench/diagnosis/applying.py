"""Applying rules. A rule is a function from the facts about a file to its findings."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Protocol

from workbench.diagnosis import rules
from workbench.diagnosis.finding import Finding
from workbench.diagnosis.storage import Storage

LEAST_BYTES = 500_000  # a smaller share of any file is not worth a finding


class FileFacts(Protocol):
    """What is known of any SQLite file."""

    @property
    def storage(self) -> Storage: ...

    def tree(self, name: str) -> str:
        """A table's or an index's name, as this diagnosis may show it."""


def apply_rules(facts: FileFacts, *packages: ModuleType) -> list[Finding]:
    """The general rules, and those in the modules of these packages. The worst comes first."""
    found = (each for package in (rules, *packages) for each in _findings(package, facts))
    return sorted(found, key=lambda finding: -finding.weight)


def _findings(package: ModuleType, facts: FileFacts) -> Iterator[Finding]:
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        for rule in import_module(module.name).RULES:
            yield from rule(facts)
