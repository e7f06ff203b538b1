"""Text made safe to show or to put in SQL, counted, or read as a value."""

from pathlib import PurePath

_SCALES = {
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
    "ns": ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns")),
}


def place_in_code(function: str, file: str, line: int | None) -> str:
    """Such as "fold, model.py:4". A notebook's cell has a file whose name is only a number."""
    name = PurePath(file).name
    is_a_cell = name.startswith("<ipython-input") or name.removesuffix(".py").isdigit()
    return f"{function}, line {line} of its cell" if is_a_cell else f"{function}, {name}:{line}"


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, become visible escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def quoted(name: str) -> str:
    """As a name in SQL."""
    return '"' + name.replace('"', '""') + '"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def scalar(text: str) -> object:
    """A typed value: a TOML scalar, or else a string."""
    import tomllib  # only now, for a quick start

    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip()
    except ValueError:  # more digits than Python will read
        return float("-inf" if text.lstrip().startswith("-") else "inf")
    return value if isinstance(value, str | int | float) else text.strip()


def show(value: float | None, unit: str = "count") -> str:
    """Counts in full; sizes and times to three figures, in decimal units."""
    if value is None:
        return "missing"
    if unit in _SCALES:
        rounded = float(f"{value:.3g}")
        factor, suffix = next(
            (scale for scale in _SCALES[unit] if abs(rounded) >= scale[0]), _SCALES[unit][-1]
        )
        return f"{rounded / factor:g} {suffix}"
    number = f"{value:,.0f}" if value % 1 == 0 or abs(value) >= 100 else f"{value:.3g}"
    return number if unit in ("count", "ratio", "") else f"{number} {unit}"


def show_bytes(count: float) -> str:
    return show(count, "bytes")


def show_change(before: float, after: float, unit: str = "count") -> str:
    """Such as `5.9 kB → 5.92 kB, +17 B (+0.3%)`."""
    sign = "+" if after > before else "−" if after < before else ""
    share = f" ({sign}{abs(after / before - 1):,.1%})" if before else ""
    ends = f"{show(before, unit)} → {show(after, unit)}"
    return f"{ends}, {sign}{show(abs(after - before), unit)}{share}"
