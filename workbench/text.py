"""Text from outside: made safe to show, or read as a value."""


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, become visible escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def scalar(text: str) -> object:
    """A typed value: a TOML scalar, or else a string."""
    import tomllib  # only now, for a quick start

    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()
    return value if isinstance(value, str | int | float) else text.strip()
