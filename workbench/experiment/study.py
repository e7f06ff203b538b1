"""What a study is: a question, its parameters and variants, and a way to measure one point."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Generic, Protocol, Self, TypedDict

from typing_extensions import TypeVar

from workbench.base.errors import InputError, unknown
from workbench.base.files import staged
from workbench.experiment.variants import Job, Variant
from workbench.results.metrics import PROBED, Metric
from workbench.results.row import Params, Row, Setting, is_size, require_usable

Alias = Callable[[str], str]  # hides the id of a source's part
PART = "thread"  # the parameter that says which part of a source is measured


class SourcePart(Protocol):
    """One part of a user's own file, copied into a database of its own by a subject."""

    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path: ...


# What a study's `measure` is given: one variant, at one setting of each parameter.

V = TypeVar("V", bound=Variant, covariant=True, default=Variant)


@dataclass(frozen=True)
class Point(Generic[V]):
    """`point[name]` is a parameter's value."""

    variant: V
    params: Params
    scratch: Path  # an empty folder for this point alone
    shared: Path  # a folder for the whole sweep
    thread: SourcePart | None = None  # with a source, the part of it to measure
    # Takes a fixture from an earlier sweep, or else builds it.
    provide: Callable[[Path, Callable[[Path], object]], None] | None = None

    def __getitem__(self, name: str) -> Any:
        return self.params[name]

    def fixture(self, key: str, build: Callable[[Path], object]) -> Path:
        """A file that `build` writes once for all of the sweep's points. Do not change it."""
        path = self.shared / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not path.exists():
            with staged(path) as draft:
                if self.provide:
                    self.provide(draft, build)
                else:
                    build(draft)
        return path


@dataclass(frozen=True)
class Parameter:
    name: str
    quick: Sequence[Setting]  # the default values, whose type any other must share
    full: Sequence[Setting] = ()  # for a long sweep; the quick ones if empty
    about: str = ""
    closed: bool = False  # whether only the default values make sense
    least: int = 0
    most: int = 2**53 - 1

    def values(self, *, full: bool) -> Sequence[Setting]:
        return (full and self.full) or self.quick

    def check(self, value: object) -> Setting:
        example = self.quick[0]
        require_usable(self.name, value)
        if isinstance(example, str):
            value = str(value)
        if isinstance(example, bool) and not isinstance(value, bool):
            raise InputError(f"{self.name} must be true or false, not {value!r}")
        if is_size(example):
            kinds, noun = (
                ((int,), "whole number") if type(example) is int else ((int, float), "number")
            )
            if type(value) not in kinds or not self.least <= value <= self.most:  # type: ignore[operator]
                span = f"from {self.least} up to {self.most:,}"
                raise InputError(f"{self.name} must be a {noun} {span}, not {value!r}")
        if self.closed and value not in self.values(full=True):
            raise unknown(self.name, value, self.values(full=True))
        assert isinstance(value, Setting)
        return value


@dataclass(frozen=True)
class Reading:
    """One metric at a point. The value is None if it could not be measured."""

    metric: str
    value: float | None
    causes: Mapping[str, float] = field(default_factory=dict)
    at: Params = field(default_factory=dict)  # parameters that were found rather than set
    samples: tuple[float, ...] = ()
    ceiling: float | None = None
    slack: float = 0  # by which like runs may differ, besides the metric's tolerance

    @classmethod
    def timing(cls, samples_ns: Sequence[float], at: Params | None = None) -> Self:
        return cls("elapsed_ns", median(samples_ns), at=at or {}, samples=tuple(samples_ns))


class Prediction(Reading):
    """What a model gives for the same point. It is shown beside the reading, and never judged."""


@dataclass(frozen=True)
class Answer:
    """Something that every variant should compute alike. A sweep says where they do not."""

    aspect: str
    digest: str

    @classmethod
    def of(cls, aspect: str, parts: Iterable[object]) -> Self:
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part if isinstance(part, bytes) else ascii(part).encode())
        return cls(aspect, digest.hexdigest())


@dataclass(frozen=True)
class View:
    """One figure of the report: a chart for each metric, and what they show.

    Each sentence of the `finding` is filled in at the largest size, or else the costliest point:
    `{turns}` is a parameter, `{json_bytes[raw]}` one variant's figure, and `{json_bytes}` every
    variant's. A sentence whose figures were not measured is left out.
    """

    metrics: Sequence[str]
    along: str
    about: str
    # Other parameters are held at their first value, except these: at a value, or None for all.
    hold: Mapping[str, Setting | None] = field(default_factory=dict)
    finding: Sequence[str] = ()


@dataclass(frozen=True)
class ViewerFile:
    """A file for a profile viewer. It is only made when someone asks for profiles."""

    suffix: str
    render: Callable[[], str | None]


Observation = Reading | Answer | ViewerFile
Measure = Callable[[Point[Any]], Iterable[Observation]]
Conclude = Callable[[Sequence[Row]], Iterable[str]]
Tabulate = Callable[[Sequence[Row]], list[list[str]]]


class OnSource(TypedDict, total=False):
    """The parts of a study that are different when it measures someone's own file."""

    parameters: Sequence[Parameter]
    variants: Sequence[Variant]
    measure: Measure
    time: Measure | None
    writes: None
    method: str
    scenario: str
    views: Sequence[View]
    conclude: Conclude | None
    tabulate: Tabulate | None


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    question: str
    parameters: Sequence[Parameter]
    variants: Sequence[Variant]
    measure: Measure
    time: Measure | None = None  # runs once nothing else does
    job: Job = None
    method: str = ""
    scenario: str = ""  # of a fixed workload: results from different ones are not compared
    views: Sequence[View] = ()
    conclude: Conclude | None = None  # findings that no chart makes
    tabulate: Tabulate | None = None  # in place of charts
    on_source: OnSource | None = None  # the sweep then adds a `thread` parameter
    metrics: Sequence[Metric] = ()
    applies: Callable[[Variant, Params], bool] | None = None  # which points a variant is for
    replays_log: Callable[[Variant], bool] | None = None  # and so needs a source's to be whole
    writes: Callable[[Params], float] | None = None  # roughly, in bytes, where sizes multiply
    is_live: bool = False  # whether it measures a real program, which its subject runs
    subject: str = ""  # the catalog sets this, for a built-in study

    def declared(self) -> dict[str, Metric]:
        return PROBED | {each.name: each for each in self.metrics}
