"""What a set of rows shows, in words: its headline, and the footnote under it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from workbench.base.text import show
from workbench.results.growth import Growth
from workbench.results.metrics import show_setting, unit_of
from workbench.results.presentation import is_plural, label_of, trust
from workbench.results.row import Params, Row, describe, is_size, varying

# The share by which like runs may differ. Enough samples can tell closer timings apart.
_NOISE, _ENOUGH_SAMPLES, _LEAST_TIME_GAP = {"exact": 0, "heap": 0.1, "time": 1}, 5, 0.1
_UUID = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def sentence(text: str) -> str:
    return text if text.startswith("gzip") else text[:1].upper() + text[1:]


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def short(value: object, width: int = 38) -> str:
    text = "".join(each if each.isprintable() else "?" for each in show_setting(value))
    text = _UUID.sub(r"\1…", text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def setting(row: Row, name: str) -> str:
    value = row.params[name]
    return show(float(value), unit_of(name)) if is_size(value) else short(value)


def place(row: Row, along: str) -> str:
    """Such as " at 24 turns", or nothing if the row has no such parameter."""
    if along not in row.params:
        return ""
    value, noun = setting(row, along), label_of(row, along)
    if not is_size(row.params[along]):
        return f" ({noun}: {value})"
    if not is_plural(noun):
        return f" at {along}={value}"
    if unit_of(along) == "bytes":
        noun = re.sub(r"^bytes ", "", re.sub(r"^(.*) bytes$", r"of \1", noun))
    return f" at {value} {noun}"


def _in_brief(params: Params) -> str:
    """A word says what it is without its parameter's name."""
    return ", ".join(v if isinstance(v, str) else describe({k: v}) for k, v in params.items())


def series_parts(series: Sequence[Growth], names: Mapping[str, str]) -> list[list[str]]:
    """What tells each from the others: its variant, and what differs within one variant."""
    differing = {
        name
        for one in series
        for other in series
        for name in one.held
        if one.rows[0].variant == other.rows[0].variant and one.held[name] != other.held.get(name)
    }
    is_one_variant = len({each.rows[0].variant for each in series}) == 1
    parts = []
    for each in series:
        extra = _in_brief({k: v for k, v in each.held.items() if k in differing})
        variant = [] if extra and is_one_variant else [names[each.rows[0].variant]]
        parts.append([*variant, extra] if extra else variant)
    return parts


def series_names(series: Sequence[Growth]) -> list[str]:
    parts = series_parts(series, {each.rows[0].variant: each.rows[0].variant for each in series})
    return [f"{first} ({rest[0]})" if rest else first for first, *rest in parts]


def growth_headline(series: Sequence[Growth]) -> str:
    """How the lines differ in shape, or else how far apart they end."""
    names_by_shape: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for name, each in zip(series_names(series), series, strict=True):
        names_by_shape[each.shape_in_words][name] = None
    first, along = series[0].rows[0], series[0].along
    if len(names_by_shape) > 1 and "no clear shape" not in names_by_shape:
        parts = [f"{shape} for {listed(list(names))}" for shape, names in names_by_shape.items()]
        size = label_of(first, along)
        grow = "grow" if is_plural(size) else "grows"
        return f"{sentence(label_of(first))}, as {size} {grow}: {'; '.join(parts)}"
    largest = max(each.sizes[-1] for each in series)
    ends = [each.rows[-1] for each in series if each.sizes[-1] == largest]
    if len(series) == 1:
        is_named = len(series[0].rows) > 2 and "no clear shape" not in names_by_shape
        shape = f"{series[0].shape_in_words}, " if is_named else ""
        return f"{sentence(label_of(first))}: {shape}{series[0].span}"
    return _at_the_costliest(ends, along)


def bars_headline(rows: Sequence[Row], along: str) -> str:
    worst = max(rows, key=value_of)
    if len({show(row.value, row.unit) for row in rows}) == 1:
        everywhere = " in every case" if len(rows) > 1 else ""
        return f"{sentence(label_of(worst))}: {show(worst.value, worst.unit)}{everywhere}"
    beside = [row for row in rows if row.params.get(along) == worst.params.get(along)]
    return _at_the_costliest(beside, along)


def _at_the_costliest(rows: Sequence[Row], along: str) -> str:
    """Variants are set against each other only at one point."""
    worst = max(rows, key=value_of)
    # A parameter that only follows from the variant, such as its generation, is no other point.
    variants = len({row.variant for row in rows})
    point = {
        name: value
        for name, value in worst.params.items()
        if len({(row.variant, row.params.get(name)) for row in rows}) > variants
    }
    alike = [row for row in rows if point.items() <= row.params.items()]
    what = f"{sentence(label_of(worst))}{place(worst, along)}"
    if len(alike) == 1 or not point:
        return f"{what}: {_extremes(rows)}"
    return f"{what} ({describe(point)}): {_extremes(alike)}"


def whole_place(row: Row, among: Sequence[Row], along: str) -> str:
    """With whatever else tells it from those others."""
    others = {
        name: row.params[name] for name in varying(among) if name in row.params.keys() - {along}
    }
    return place(row, along) + (f" ({describe(others)})" if others else "")


def value_of(row: Row) -> float:
    return row.value or 0


def is_noise(rows: Sequence[Row]) -> bool:
    """Whether like runs could differ as much as these do."""
    most, least = max(rows, key=value_of), min(rows, key=value_of)
    if least.kind == "time" and min(len(least.samples), len(most.samples)) >= _ENOUGH_SAMPLES:
        is_apart = max(least.samples) < min(most.samples)
        if is_apart and value_of(most) > (1 + _LEAST_TIME_GAP) * value_of(least):
            return False
    allowed = max(least.tolerance, _NOISE[least.kind]) * abs(value_of(least)) + least.slack
    return value_of(most) - value_of(least) <= allowed


def _extremes(rows: Sequence[Row]) -> str:
    most, least = max(rows, key=value_of), min(rows, key=value_of)
    high, low = show(most.value, most.unit), show(least.value, least.unit)
    if high == low:
        return f"{high} for each" if len(rows) > 1 else high
    if is_noise(rows):
        return f"{low} to {high}, too close to tell apart"

    def name(row: Row, other: Row) -> str:
        own = _in_brief({k: v for k, v in row.params.items() if other.params.get(k) != v})
        if row.variant == other.variant and own:
            return short(own)
        return short(row.variant) + (f" ({short(own)})" if own else "")

    return f"highest {high} for {name(most, least)}, lowest {low} for {name(least, most)}"


def footnote(rows: Sequence[Row]) -> str:
    """For several metrics. The commonest sentence covers whichever are not named."""
    metrics: dict[str, list[str]] = {}
    if not (rows := [row for row in rows if row.value is not None]):
        return "Nothing was measured."
    for row in {row.metric: row for row in rows}.values():
        metrics.setdefault(trust(row), []).append(row.metric)
    usual = max(metrics, key=lambda sentence: len(metrics[sentence]))
    named = [f"{', '.join(names)}: {each}" for each, names in metrics.items() if each != usual]
    return " ".join([*named, f"The rest: {usual}" if named else usual])
