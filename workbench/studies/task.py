"""One point's work, in a form that can travel to another process or machine."""

import re
import tempfile
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.results.environment import runtime
from workbench.results.metrics import unit_of
from workbench.results.row import OTHER_CAUSES, Params, Row
from workbench.studies.stamps import Stamps, loaded_code
from workbench.studies.study import Answer, Measure, Point, Profile, Reading

_MOST_CAUSES = 30
_PLUMBING = re.compile(r"sqlalchemy|store.database\.py")


@dataclass(frozen=True)
class Outcome:
    rows: list[Row] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    runtime: dict[str, str] = field(default_factory=dict)
    failure: str | None = None
    profiles: dict[str, str] = field(default_factory=dict)  # by suffix
    code: Stamps | None = None  # that it was measured on, if known


@dataclass(frozen=True)
class Task:
    study: str
    measure: Measure
    variant: Any
    params: Params
    shared: Path
    thread: Any = None
    timed: bool = False
    profiled: bool = False

    def run(self) -> Outcome:
        self.shared.mkdir(parents=True, exist_ok=True)  # a remote worker has its own
        with tempfile.TemporaryDirectory(dir=self.shared, ignore_cleanup_errors=True) as scratch:
            point = Point(self.variant, self.params, Path(scratch), self.shared, self.thread)
            try:
                found = list(self.measure(point))
            except InputError:
                raise
            except Exception as error:
                return Outcome(failure=self._explain(error))
        return Outcome(
            [self._row(each) for each in found if isinstance(each, Reading)],
            {each.aspect: each.digest for each in found if isinstance(each, Answer)},
            runtime(),
            profiles={
                each.suffix: text
                for each in found
                if isinstance(each, Profile) and self.profiled and (text := each.render())
            },
            code=loaded_code(),
        )

    def _row(self, reading: Reading) -> Row:
        ranked = sorted(reading.causes.items(), key=lambda cause: (-cause[1], cause[0]))
        causes = dict(ranked[:_MOST_CAUSES])
        if rest := sum(part for _, part in ranked[_MOST_CAUSES:]):
            causes[OTHER_CAUSES] = rest
        return Row(
            self.study,
            self.variant.name,
            {**self.params, **reading.at},
            reading.metric,
            reading.value,
            unit_of(reading.metric),
            reading.samples,
            causes,
            reading.ceiling,
        )

    def _explain(self, error: Exception) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(each for each in reversed(frames) if not _PLUMBING.search(each.filename))
        # An exception's text could quote someone's log.
        detail = "" if self.thread else f": {str(error).partition(chr(10))[0]}"
        place = f"{frame.name}, {Path(frame.filename).name}:{frame.lineno}"
        return f"{type(error).__name__}{detail} (in {place})"
