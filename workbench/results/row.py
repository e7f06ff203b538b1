"""One measurement, and a remark about a run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import quantiles
from typing import Any, Self

from workbench.base.errors import InputError
from workbench.base.text import show
from workbench.results.metrics import Direction, Kind, Metric, show_setting

Setting = str | int | float | bool
Params = Mapping[str, Setting]

FORMAT = 1  # of a results file
RECORDED = "record"  # the study of a program that was measured from outside
TESTS = "tests"  # and that of each of its tests
COLUMNS = ("study", "variant", "metric")
OTHER_CAUSES = "(everything else)"
_MOST_CAUSES = 10_000  # a large test suite has one or two thousand kinds of statement
_LEAST_CAUSE_SHARE, _ROUNDING = 0.2, 1e-9
_LARGEST_SETTING = 1e30


@dataclass(frozen=True)
class Row:
    study: str
    variant: str
    params: Params
    metric: str
    value: float | None  # None if it could not be measured here
    unit: str
    samples: tuple[float, ...] = ()  # of a timing, whose value is their median
    causes: Mapping[str, float] = field(default_factory=dict)  # statements, fields or sites
    ceiling: float | None = None  # that a published scenario sets
    kind: Kind = "exact"
    better: Direction = "lower"
    subject: str = ""  # the package whose study this is; empty for a user's own
    tolerance: float = 0  # the share by which like runs may differ
    callers: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # of each cause
    plans: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each statement
    slack: float = 0  # the amount by which they may besides, where that depends on speed
    partial: bool = False  # some statements could not be counted, so it is the least it can be

    @classmethod
    def of(
        cls,
        study: str,
        variant: str,
        params: Params,
        metric: Metric,
        value: float | None,
        causes: Mapping[str, float] | None = None,
        callers: Mapping[str, Mapping[str, float]] | None = None,
        plans: Mapping[str, Sequence[str]] | None = None,
    ) -> Self:
        """With its largest causes by name, and the others added up.

        `callers` splits each cause's part by the line that ran it. `plans` has SQLite's plan
        for each, which is kept only beside the VM steps that it explains.
        """
        ranked = sorted((causes or {}).items(), key=lambda cause: (-cause[1], cause[0]))
        kept = dict(ranked[:_MOST_CAUSES])
        if rest := sum(part for _, part in ranked[_MOST_CAUSES:]):
            kept[OTHER_CAUSES] = rest
        return cls(
            *(study, variant, params, metric.name, value, metric.unit),
            causes=kept,
            kind=metric.kind,
            better=metric.better,
            tolerance=metric.tolerance,
            callers={
                cause: dict(sorted(parts.items()))
                for cause in kept
                if (parts := {k: v for k, v in (callers or {}).get(cause, {}).items() if k and v})
            },
            plans={
                cause: list(plan)
                for cause in kept
                if metric.name == "vm_steps" and (plan := (plans or {}).get(cause))
            },
        )

    @cached_property
    def key(self) -> tuple[str, str, str, str]:
        """What makes two rows, from different runs, the same measurement."""
        return self.study, self.variant, describe(dict(sorted(self.params.items()))), self.metric

    @property
    def point(self) -> tuple[str, str, str]:
        return self.key[:3]

    @cached_property
    def most_unnamed(self) -> float:
        """The largest part that a cause could have, if it is not among those named."""
        if rest := self.causes.get(OTHER_CAUSES):
            return max(min(rest, *self.causes.values()), 0)
        if self.kind != "exact":  # whose causes may be a sample
            return 0
        rest = (self.value or 0) - sum(self.causes.values())
        return rest if rest > _ROUNDING * abs(self.value or 0) else 0

    def lead_to(self, cause: str) -> str:
        """Words before a cause. All that a transaction writes is listed under its first write."""
        if self.study not in (RECORDED, TESTS) or cause == OTHER_CAUSES:
            return ""
        return " in transactions that began with" if self.metric in ("wal_bytes", "commits") else ""

    @property
    def series(self) -> str:
        return f"{self.study} {self.variant}"

    @property
    def quartiles(self) -> tuple[float, float] | None:
        if len(self.samples) < 2:
            return None
        lower, _, upper = quantiles(self.samples, method="inclusive")
        return lower, upper

    @property
    def shown(self) -> str:
        """The value for people. A timing adds half its interquartile range."""
        spread = self.quartiles
        if spread is None or not self.value:
            return ("at least " if self.partial else "") + show(self.value, self.unit)
        return f"{show(self.value, self.unit)} ±{(spread[1] - spread[0]) / 2 / self.value:.0%}"


@dataclass(frozen=True)
class Answers:
    """Digests of what a variant computed at a point. A cheaper wrong answer is no gain."""

    study: str
    variant: str
    params: Params
    digests: Mapping[str, str]  # by aspect


@dataclass(frozen=True)
class Note:
    kind: str  # source, agreement, difference, remark, resumed or failure
    study: str
    text: str


def cell(row: Row, name: str) -> Setting | None:
    """The value of a column or a parameter."""
    value: Setting | None = getattr(row, name) if name in COLUMNS else row.params.get(name)
    return value


def distinct(rows: Iterable[Row], name: str) -> list[Setting]:
    cells = (cell(row, name) for row in rows)
    return list(dict.fromkeys(each for each in cells if each is not None))


def parameters(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.params))


def varying(rows: Sequence[Row]) -> list[str]:
    """The parameters that have several values."""
    return [name for name in parameters(rows) if len(distinct(rows, name)) > 1]


def held(rows: Sequence[Row]) -> Params:
    """The parameters that have one value, with that value."""
    values = {name: distinct(rows, name) for name in parameters(rows)}
    return {name: each[0] for name, each in values.items() if len(each) == 1}


def describe(params: Params) -> str:
    return ", ".join(f"{name}={show_setting(value)}" for name, value in params.items())


def require_usable(name: str, value: object) -> None:
    """Refuse a number that no results file can hold, and that may be too long even to print."""
    if isinstance(value, int | float) and not abs(value) < _LARGEST_SETTING:
        fault = "is not a number" if value != value else "is too large"
        raise InputError(f"{name} {fault}: a number must be finite and under {_LARGEST_SETTING:g}")


def several(given: object) -> list[Any]:
    """A setting's values, whether one was given or many."""
    many: list[Any] = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    # NumPy's scalars become Python's.
    return [each.item() if hasattr(each, "dtype") else each for each in many]


def is_size(value: object) -> bool:
    return type(value) in (int, float)


def largest_cause(parts: Mapping[str, float], total: float) -> tuple[str, float] | None:
    """The named part that accounts for most of a total or a rise, and its share.

    None if even that is a small share, since the cost then has no one cause.
    """
    named = {name: part for name, part in parts.items() if name != OTHER_CAUSES and part > 0}
    if not named or total <= 0:
        return None
    name = max(named, key=named.__getitem__)
    share = min(named[name] / total, 1.0)
    return (name, share) if share >= _LEAST_CAUSE_SHARE else None


def cause_changes(added: Sequence[Row], taken: Sequence[Row]) -> dict[str, float]:
    """Each cause's part of some rows' sum less others', largest rise first.

    Where a row does not say what a cause cost, it is only as much as is certain.
    """
    changes = {}
    for name in dict.fromkeys(name for row in (*added, *taken) for name in row.causes):
        named = sum(row.causes.get(name, 0) for row in added)
        named -= sum(row.causes.get(name, 0) for row in taken)
        least, most = named - unnamed(taken, name), named + unnamed(added, name)
        if name != OTHER_CAUSES and (least > 0 or most < 0):
            changes[name] = least if least > 0 else most
    return dict(sorted(changes.items(), key=lambda each: -each[1]))


def unnamed(rows: Sequence[Row], cause: str) -> float:
    """The most that a cause could have cost in those of the rows that do not name it."""
    return sum(row.most_unnamed for row in rows if cause not in row.causes)
