"""What a study is: a question, its parameters and variants, and a way to measure one point."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Self

from workbench.errors import InputError, unknown
from workbench.files import staged
from workbench.results.row import Params, Row, Setting, is_size
from workbench.studies.variants import Job


@dataclass(frozen=True)
class Parameter:
    name: str
    quick: Sequence[Setting]  # the default values, whose type any other must share
    full: Sequence[Setting] = ()  # for a long sweep; the quick ones if empty
    about: str = ""
    closed: bool = False  # whether only the default values make sense
    least: int = 0

    def values(self, *, full: bool) -> Sequence[Setting]:
        return (full and self.full) or self.quick

    def check(self, value: object) -> Setting:
        example = self.quick[0]
        if isinstance(example, str):
            value = str(value)
        if isinstance(example, bool) and not isinstance(value, bool):
            raise InputError(f"{self.name} must be true or false, not {value!r}")
        if is_size(example):
            kinds, noun = (
                ((int,), "whole number") if type(example) is int else ((int, float), "number")
            )
            if type(value) not in kinds or not self.least <= value < 2**53:  # type: ignore[operator]
                raise InputError(
                    f"{self.name} must be a {noun} from {self.least} up, not {value!r}"
                )
        if self.closed and value not in self.values(full=True):
            raise unknown(self.name, value, self.values(full=True))
        assert isinstance(value, Setting)
        return value


@dataclass(frozen=True)
class Point:
    """One variant at one setting of each parameter, which `point[name]` gives."""

    variant: Any
    params: Params
    scratch: Path  # an empty folder for this point alone
    shared: Path  # a folder for the whole sweep
    thread: Any = None  # with a source: the `OwnThread` to measure

    def __getitem__(self, name: str) -> Any:
        return self.params[name]

    def fixture(self, key: str, build: Callable[[Path], object]) -> Path:
        """A file that `build` writes once for all of the sweep's points. Do not change it."""
        path = self.shared / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not path.exists():
            with staged(path) as draft:
                build(draft)
        return path


@dataclass(frozen=True)
class Reading:
    """One metric at a point. Its name carries its unit: `_bytes`, `_ns`, or a plain count."""

    metric: str
    value: float | None
    causes: Mapping[str, float] = field(default_factory=dict)
    at: Params = field(default_factory=dict)  # parameters that were found rather than set
    samples: tuple[float, ...] = ()
    ceiling: float | None = None

    @classmethod
    def timing(cls, samples_ns: Sequence[float], at: Params | None = None) -> Self:
        return cls("elapsed_ns", median(samples_ns), at=at or {}, samples=tuple(samples_ns))


@dataclass(frozen=True)
class Answer:
    """Something that every variant should compute alike. A sweep says where they do not."""

    aspect: str
    digest: str

    @classmethod
    def of(cls, aspect: str, parts: Iterable[object]) -> Self:
        digest = hashlib.sha256()
        for part in parts:
            digest.update(ascii(part).encode())
        return cls(aspect, digest.hexdigest())


@dataclass(frozen=True)
class View:
    """One figure of the report: a panel for each metric. The first one makes the finding."""

    metrics: Sequence[str]
    along: str
    about: str
    # Other parameters are held at their first value, except these: at a value, or None for all.
    hold: Mapping[str, Setting | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    """A file for a profile viewer. It is only made when someone asks for profiles."""

    suffix: str
    render: Callable[[], str | None]


Finding = Reading | Answer | Profile
Measure = Callable[[Point], Iterable[Finding]]


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    question: str
    parameters: Sequence[Parameter]
    variants: Sequence[Any]  # objects with a `name`
    measure: Measure
    time: Measure | None = None  # runs once nothing else does
    job: Job = None
    method: str = ""
    scenario: str = ""  # of a fixed workload: results from different ones are not compared
    views: Sequence[View] = ()
    conclude: Callable[[Sequence[Row]], Iterable[str]] | None = None  # findings that no chart makes
    tabulate: Callable[[Sequence[Row]], list[list[str]]] | None = None  # in place of charts
    # How the study differs on someone's own log. The sweep adds a `thread` parameter.
    on_source: Mapping[str, Any] | None = None
