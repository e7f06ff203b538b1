"""What a program's own code did: its calls, by test too, and the lines that ran."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.probes.python.code_counts import CALLS, CODE_METRICS, DEPENDENCY_CALLS, LINES

_INSTALLED = re.compile(r".*[/\\](?:site-packages|dist-packages|node_modules)[/\\]")

Counted = dict[str, Counter[str]]  # the causes of each metric


def no_calls() -> Counted:
    return {metric: Counter() for metric in CODE_METRICS}


@dataclass
class CodeCounts:
    root: Path  # files are named from here
    total: Counted = field(default_factory=no_calls)
    tests: dict[tuple[str, bool], Counted] = field(default_factory=dict)
    lines: dict[str, set[int]] = field(default_factory=dict)
    lines_by_test: dict[str, set[tuple[str, int]]] = field(default_factory=dict)  # or by ""
    files: set[str] = field(default_factory=set)  # in which anything was called, by whole path
    unseen: dict[str, str] = field(default_factory=dict)  # why, by metric
    _names: dict[str, str] = field(default_factory=dict)

    def add(self, entry: Mapping[str, Any]) -> None:
        """One line of a probe's: what ran in a test, or outside any, since the last."""
        test = (
            self.tests.setdefault(tuple(entry["test"]), no_calls()) if entry.get("test") else None
        )
        for metric, key in ((CALLS, "own"), (DEPENDENCY_CALLS, "dependencies")):
            for place, count in entry.get(key, {}).items():
                name = self._names.get(place) or self._name(place)
                self.total[metric][name] += count
                if test:
                    test[metric][name] += count
        for file, lines in entry.get("lines", {}).items():
            self.lines.setdefault(name := short_path(file, self.root), set()).update(lines)
            if "ended" in entry or "test" in entry:
                own = self.lines_by_test.setdefault((entry.get("test") or [""])[0], set())
                own.update((name, line) for line in lines)
        self.unseen |= entry.get("unseen", {})
        if CALLS in self.unseen:
            self.unseen.setdefault(DEPENDENCY_CALLS, self.unseen[CALLS])

    def _name(self, place: str) -> str:
        self.files.add(re.sub(r":\d+$", "", place))
        return self._names.setdefault(place, short_path(place, self.root))


def short_path(path: str, root: Path) -> str:
    """From the root or from its package. Of any other path, which is this machine's, the end."""
    if installed := _INSTALLED.match(path):
        return Path(path[installed.end() :]).as_posix()
    file = Path(path)
    return file.relative_to(root).as_posix() if file.is_relative_to(root) else _end_of(file)


def _end_of(file: Path) -> str:
    is_in_a_package = (file.parent / "__init__.py").exists()
    return f"{file.parent.name}/{file.name}" if is_in_a_package else file.name


def read_code(files: Iterable[Path], root: Path) -> CodeCounts:
    """Each is one process's or worker's, with a JSON object to a line. The last says `ended`."""
    found, why = CodeCounts(root), "no Python or Node process was seen"
    endings = []
    for path in files:
        entry: dict[str, Any] = {}
        with path.open(encoding="utf-8") as lines:
            for line in filter(lambda line: line.endswith("\n"), lines):
                found.add(entry := json.loads(line))
        endings.append(entry.get("ended"))
        why = "a process or a worker was killed before it could tell"
    if not (endings and all(endings)):
        found.unseen |= dict.fromkeys((*CODE_METRICS, LINES), why)
    return found
