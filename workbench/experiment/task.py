"""One point's work, in a form that can travel to another process or machine."""

import os
import sys
import tempfile
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from pathlib import Path

from workbench import bundled
from workbench.base.disk_space import explaining_space, temporary_folder
from workbench.base.errors import InputError
from workbench.experiment import IMPORTED_NS
from workbench.experiment.study import (
    Answer,
    Measure,
    Point,
    Prediction,
    Reading,
    SourcePart,
    ViewerFile,
)
from workbench.experiment.variants import Variant
from workbench.probes.python.callers import is_plumbing
from workbench.results.environment import runtime
from workbench.results.metrics import Metric
from workbench.results.row import Params, Row

# Which files a measurement depended on, in a form that shows any later change to them.

FileVersions = dict[str, list[int] | None]

_first_seen: FileVersions = {}


def file_versions(paths: Iterable[str | Path]) -> FileVersions:
    """The change time is there because, unlike the modification time, no copy preserves it."""
    found: FileVersions = {}
    for path in map(str, paths):
        try:
            status = os.stat(path)  # noqa: PTH116
            found[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        except (OSError, ValueError):
            found[path] = None
    return found


def _loaded_code() -> FileVersions | None:
    """None if a file had changed since this process began, when it may be running older code."""
    files = {
        file
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in sys.stdlib_module_names
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    files |= {sys.executable, *map(str, bundled.DATA.glob("profiles/*"))}
    # One look at each is enough: whoever reuses a measurement checks these against the files.
    _first_seen.update(file_versions(files - _first_seen.keys()))
    found = {file: _first_seen[file] for file in files}
    return None if any(each and max(each[1:]) > IMPORTED_NS for each in found.values()) else found


# One point's work, in a form that can travel to another process or machine.

_runtime = cache(runtime)  # which reads two packages' metadata


@dataclass(frozen=True)
class Outcome:
    rows: list[Row] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    runtime: dict[str, str] = field(default_factory=dict)
    failure: str | None = None
    profiles: dict[str, str] = field(default_factory=dict)  # by suffix
    code: FileVersions | None = None  # that it was measured on, if known
    measured_at: str = ""
    predictions: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    study: str
    subject: str
    metrics: Mapping[str, Metric]
    measure: Measure
    variant: Variant
    params: Params
    shared: Path
    thread: SourcePart | None = None
    timed: bool = False
    profiled: bool = False

    def run(self) -> Outcome:
        self.shared.mkdir(parents=True, exist_ok=True)  # a remote worker has its own
        with tempfile.TemporaryDirectory(dir=self.shared, ignore_cleanup_errors=True) as scratch:
            try:
                with explaining_space(temporary_folder()):
                    return self.observe(Path(scratch))
            except InputError:
                raise
            except Exception as error:
                return Outcome(failure=self._explain(error))

    def observe(self, scratch: Path) -> Outcome:
        found = list(
            self.measure(Point(self.variant, self.params, scratch, self.shared, self.thread))
        )
        readings = [each for each in found if isinstance(each, Reading)]
        return Outcome(
            [self._row(each) for each in readings if not isinstance(each, Prediction)],
            {each.aspect: each.digest for each in found if isinstance(each, Answer)},
            dict(_runtime()),
            profiles={
                each.suffix: text
                for each in found
                if isinstance(each, ViewerFile) and self.profiled and (text := each.render())
            },
            code=_loaded_code(),
            predictions=[self._row(each) for each in readings if isinstance(each, Prediction)],
            measured_at=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        )

    def _row(self, reading: Reading) -> Row:
        metric = self.metrics.get(reading.metric) or Metric.undeclared(reading.metric)
        point = self.study, self.variant.name, {**self.params, **reading.at}
        row = Row.of(*point, metric, reading.value, reading.causes)
        row = replace(row, samples=reading.samples, ceiling=reading.ceiling, slack=reading.slack)
        return replace(row, subject=self.subject)

    def _explain(self, error: Exception) -> str:
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
        code, line = next((frame.f_code, line) for frame, line in frames if not is_plumbing(frame))
        # An exception's text could quote someone's log.
        detail = "" if self.thread else f": {str(error).partition(chr(10))[0]}"
        place = f"{code.co_name}, {Path(code.co_filename).name}:{line}"
        return f"{type(error).__name__}{detail} (in {place})"
