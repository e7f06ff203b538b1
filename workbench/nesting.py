"""How deeply a parsed value nests, and the limit beyond which a file is refused."""

MAX_DEPTH = 200


def depth_of(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth
