"""Text from outside, made safe to show."""


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, become visible escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
