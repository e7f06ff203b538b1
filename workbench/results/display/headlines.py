"""What a set of rows shows, in a sentence. Charts take their titles from here."""

import re
from collections import defaultdict
from collections.abc import Sequence

from workbench.results.growth import Growth
from workbench.results.metrics import show, show_setting
from workbench.results.row import Row, describe, largest_cause

_UUID = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_CAUSE = 240


def sentence(text: str) -> str:
    return text if text.startswith("gzip") else text[:1].upper() + text[1:]


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def series_names(series: Sequence[Growth]) -> list[str]:
    """The variant, plus whatever else tells two series of one variant apart."""
    varying = {
        name
        for one in series
        for other in series
        for name in one.held
        if one.rows[0].variant == other.rows[0].variant and one.held[name] != other.held.get(name)
    }
    extras = (describe({k: v for k, v in each.held.items() if k in varying}) for each in series)
    return [
        each.rows[0].variant + (f", {extra}" if extra else "")
        for each, extra in zip(series, extras, strict=True)
    ]


def growth_headline(series: Sequence[Growth]) -> str:
    variants_by_shape: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in series:
        variants_by_shape[each.shape_in_words][each.rows[0].variant] = None
    first = series[0].rows[0]
    metric, along = sentence(first.label()), first.label(series[0].along)
    if len(variants_by_shape) > 1:
        parts = [f"{shape} for {listed(list(names))}" for shape, names in variants_by_shape.items()]
        return f"{metric} as {along} grow: {'; '.join(parts)}"
    largest = max(each.sizes[-1] for each in series)
    gap = _gap([each.rows[-1] for each in series if each.sizes[-1] == largest])
    return f"{metric} as {along} grow: {next(iter(variants_by_shape))}" + (
        f"; {gap}" if gap else ""
    )


def bars_headline(rows: Sequence[Row], along: str) -> str:
    worst = max(rows, key=_value)
    gap = _gap([row for row in rows if row.params.get(along) == worst.params.get(along)])
    place = f" at {short(worst.params[along])}" if along in worst.params else ""
    peak = f"{sentence(worst.label())}: up to {show(worst.value, worst.unit)}{place}"
    return peak + (f"; {gap}" if gap else "")


def growth_details(series: Sequence[Growth]) -> list[tuple[str, str]]:
    """For each series: a sentence, and the statement, field or site that it names, if any."""
    return [
        (f"{name}: {each.summary}.", "")
        if each.cause is None
        else (
            f"{name}: {each.summary}. {each.cause[1]:.0%} of the growth is",
            short(each.cause[0], _LONGEST_CAUSE),
        )
        for name, each in zip(series_names(series), series, strict=True)
    ]


def bars_details(rows: Sequence[Row], along: str) -> list[tuple[str, str]]:
    details = []
    for variant in dict.fromkeys(row.variant for row in rows):
        own = [row for row in rows if row.variant == variant]
        least, worst = min(own, key=_value), max(own, key=_value)
        span = f"from {least.shown} to {worst.shown}" if least.value != worst.value else worst.shown
        place = (
            f", most at {short(worst.params.get(along, ''))}" if least.value != worst.value else ""
        )
        if cause := largest_cause(worst.causes, _value(worst)):
            details.append(
                (
                    f"{variant}: {span}{place}. The largest part, {cause[1]:.0%}, is",
                    short(cause[0], _LONGEST_CAUSE),
                )
            )
        else:
            details.append((f"{variant}: {span}{place}.", ""))
    return details


def short(value: object, width: int = 38) -> str:
    text = "".join(each if each.isprintable() else "?" for each in show_setting(value))
    text = _UUID.sub(r"\1…", text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _value(row: Row) -> float:
    return row.value or 0


def _gap(rows: Sequence[Row]) -> str:
    most, least = max(rows, key=_value), min(rows, key=_value)
    if most.variant == least.variant or _value(most) == _value(least):
        return ""
    if _value(least) <= 0:
        return f"none for {least.variant}"
    ratio = _value(most) / _value(least)
    return (
        f"{most.variant} is {show(float(f'{ratio:.3g}'))}× {least.variant}" if ratio >= 1.1 else ""
    )
