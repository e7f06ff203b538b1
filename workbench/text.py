"""Text made safe to show or to put in SQL, counted, or read as a value."""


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
