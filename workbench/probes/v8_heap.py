"""What grew between two of V8's heap snapshots, by the variable and the fields that hold it."""

import json
import re
from collections import Counter, deque
from pathlib import Path

_LONGEST_PATH = 8
_IDENTIFIER = re.compile(r"[A-Za-z_$#][\w$]{0,39}", re.ASCII)  # any other key could be content
_CODE = "(compiled code)"


class _Graph:
    def __init__(self, path: Path) -> None:
        snapshot = json.loads(path.read_bytes())
        meta, nodes, edges = snapshot["snapshot"]["meta"], snapshot["nodes"], snapshot["edges"]
        self.width, self.strings = len(meta["node_fields"]), snapshot["strings"]
        node = {name: nodes[at :: self.width] for at, name in enumerate(meta["node_fields"])}
        self.ids, self.sizes, self.edge_counts = node["id"], node["self_size"], node["edge_count"]
        self.kinds = [meta["node_types"][0][each] for each in node["type"]]
        self.edge_kinds = [meta["edge_types"][0][each] for each in edges[0::3]]
        self.edge_names, self.targets = edges[1::3], edges[2::3]


def newest_object(path: Path) -> int:
    """V8 numbers objects as it first sees them, so any with a higher id came later."""
    return int(max(id for id in _Graph(path).ids if id % 2))  # even ones are not on its heap


def grown_by_holder(path: Path, newer_than: int) -> dict[str, int]:
    """Each new object goes to the shortest path that reaches it, from the last variable on it."""
    graph = _Graph(path)
    first_edges = [0]
    for count in graph.edge_counts:
        first_edges.append(first_edges[-1] + count)
    grown: Counter[tuple[str, ...]] = Counter()
    seen, queue = {0}, deque[tuple[int, tuple[str, ...]]]([(0, ())])
    while queue:
        node, holder = queue.popleft()
        if graph.ids[node] > newer_than and graph.ids[node] % 2:
            grown[(_CODE,) if graph.kinds[node] == "code" else holder] += graph.sizes[node]
        for edge in range(first_edges[node], first_edges[node + 1]):
            target, kind = graph.targets[edge] // graph.width, graph.edge_kinds[edge]
            if kind != "weak" and target not in seen:
                seen.add(target)
                queue.append((target, _extended(holder, kind, graph, edge)))
    return {"".join(path).lstrip(".") or "(V8's own)": size for path, size in grown.most_common()}


def _extended(holder: tuple[str, ...], kind: str, graph: _Graph, edge: int) -> tuple[str, ...]:
    if kind == "context":
        return (graph.strings[graph.edge_names[edge]],)
    if kind not in ("property", "element") or len(holder) >= _LONGEST_PATH:
        return holder
    if kind == "element":
        return (*holder, "[]") if holder else ()
    name = graph.strings[graph.edge_names[edge]]
    return (*holder, f".{name}" if _IDENTIFIER.fullmatch(name) else ".*")
