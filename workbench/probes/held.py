"""Which fields of a structure hold its heap. An allocation site only says who built them."""

import sys
from collections import Counter, deque
from collections.abc import Container
from functools import cache

ELSEWHERE = "(held outside this state)"
_SEQUENCES = list, tuple, set, deque


def heap_by_field(
    value: object, total: int, names: Container[str], owner: object = None
) -> dict[str, int]:
    """Split `total` by path, such as `threads[].activities[]`. Keys outside `names` show as `*`.

    What the value's `owner` keeps beside it is named by attribute, such as `self.recent[]`.
    An object that several fields share counts for the first. Constants that were there before the
    measurement can take the sum past `total`, and then each part is scaled down.
    """
    sizes: Counter[str] = Counter()
    seen: set[int] = set()

    @cache
    def member(path: str, key: object) -> str:
        return f"{path}.{key if key in names else '*'}"

    def visit(node: object, path: str) -> None:
        if id(node) in seen:
            return
        seen.add(id(node))
        sizes[path] += sys.getsizeof(node)
        if isinstance(node, dict):
            for key, child in node.items():
                if id(key) not in seen:  # which nearly all are, and a call is dear
                    visit(key, path)
                visit(child, member(path, key))
        elif isinstance(node, _SEQUENCES):
            for item in node:
                visit(item, f"{path}[]")

    visit(value, "")
    for attribute, held in getattr(owner, "__dict__", {}).items():
        visit(held, f"self.{attribute}")
    whole = max(sizes.total(), total)
    parts = {
        path.removeprefix(".") or "(top level)": size * total // whole
        for path, size in sizes.most_common()
    }
    return parts | {ELSEWHERE: total - sum(parts.values())}
