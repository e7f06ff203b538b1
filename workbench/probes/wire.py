"""The wire probe: which fields a JSON body's bytes are in."""

from collections import Counter
from collections.abc import Callable, Container
from functools import cache, lru_cache


def bytes_by_field(
    value: object,
    encode: Callable[[object], bytes],
    names: Container[str] | None = None,
    whole: Callable[[object], bool] = lambda _: False,
) -> dict[str, int]:
    """Split a compact encoding by path, such as `thread.messages[].text`. The parts sum exactly.

    Keys can be content too. With `names`, any other key shows as `*`. A value is not split
    if `whole` says so.
    """
    sizes: Counter[str] = Counter()
    scalar_bytes = lru_cache(1024, typed=True)(lambda scalar: len(encode(scalar)))  # many repeat

    @cache
    def member(path: str, key: str) -> tuple[str, int]:
        shown = key if names is None or key in names else "*"
        return f"{path}.{shown}" if path else shown, len(encode(key)) + len(":")

    def visit(node: object, path: str, label_bytes: int) -> None:
        if node is None or type(node) in (str, int):
            sizes[path] += label_bytes + scalar_bytes(node)
        elif not isinstance(node, dict | list) or whole(node):
            sizes[path] += label_bytes + len(encode(node))
        else:
            sizes[path] += label_bytes + len("[]") + max(len(node) - 1, 0)
            if isinstance(node, list):
                for item in node:
                    visit(item, f"{path}[]", 0)
            else:
                for key, child in node.items():
                    visit(child, *member(path, key))

    visit(value, "", 0)
    return {path or "(top level)": size for path, size in sizes.most_common()}
