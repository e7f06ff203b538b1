"""One point's work, in a form that can travel to another process or machine."""

import hashlib
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from pathlib import Path

from workbench.base.disk_space import explaining_space, temporary_folder
from workbench.base.errors import InputError
from workbench.base.text import place_in_code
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

_runtime = cache(runtime)  # which reads two packages' metadata
_LARGEST_KEPT_BYTES = 250 * 10**6

FileVersions = dict[str, list[int] | None]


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
    """None if a file has changed since this process began, when it may be running older code."""
    found = file_versions(
        file
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in sys.stdlib_module_names
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    )
    return None if any(each and max(each[1:]) > IMPORTED_NS for each in found.values()) else found


@dataclass(frozen=True)
class Outcome:
    rows: list[Row] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    runtime: dict[str, str] = field(default_factory=dict)
    failure: str | None = None
    profiles: dict[str, str] = field(default_factory=dict)  # by suffix
    code: FileVersions | None = None  # that it was measured on, if that matters and is known
    reused_histories: int = 0
    measured_at: str = ""
    predictions: list[Row] = field(default_factory=list)


@dataclass
class Histories:
    """A study's fixtures that outlast a run. A file's name ends in its digest, to show damage."""

    prefix: Path
    is_fresh: bool
    reused: int = 0

    def provide(self, path: Path, build: Callable[[Path], object]) -> None:
        folder, name = self.prefix.parent, f"{self.prefix.name}-{path.name}"
        with suppress(OSError):
            for kept in () if self.is_fresh else folder.glob(f"{name}.*"):
                _link_or_copy(kept, path)
                if kept.suffix == _digest_suffix(path):
                    os.utime(kept)
                    self.reused += 1
                    return
                path.unlink()
                kept.unlink()
        path.unlink(missing_ok=True)
        build(path)
        with suppress(OSError):
            if path.stat().st_size <= _LARGEST_KEPT_BYTES:
                _link_or_copy(path, folder / f"{name}{_digest_suffix(path)}")


def _link_or_copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _digest_suffix(path: Path) -> str:
    with path.open("rb") as file:
        return f".{hashlib.file_digest(file, 'sha1').hexdigest()}"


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
    histories: Histories | None = None
    kept_at: Path | None = None  # if its outcome may be reused
    only_resumes: bool = False  # so it is kept only until its run ends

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
        provide = self.histories.provide if self.histories else None
        point = Point(self.variant, self.params, scratch, self.shared, self.thread, provide)
        found = list(self.measure(point))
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
            code=_loaded_code() if self.only_resumes else None,
            reused_histories=self.histories.reused if self.histories else 0,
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
        place = place_in_code(code.co_name, code.co_filename, line)
        return f"{type(error).__name__}{detail} (in {place})"
