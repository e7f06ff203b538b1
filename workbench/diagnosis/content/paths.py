"""The tree of JSON paths in a column, with keys that are really data folded into `*`."""

from collections import Counter
from collections.abc import Container, Mapping

from workbench.diagnosis.names import ANY_ITEM, ANY_KEY, is_like_a_key
from workbench.sqlite.values import is_known_name, is_word_of_code, words_in

Path = tuple[str, ...]

_MOST_FIELDS, _MOST_CHILDREN, _MOST_NODES = 48, 600, 30_000
_RARE, _HEAVY = 0.02, 0.2
_MANY_RECORDS = 10


class Node:
    __slots__ = (
        "bytes", "children", "depth", "fields", "kind", "name", "objects", "parent", "values"
    )  # fmt: skip

    def __init__(self, name: str = "", parent: "Node | None" = None) -> None:
        self.name, self.parent = name, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, Node] = {}
        self.kind: type = dict  # of the latest value that was not null
        self.values = self.bytes = 0  # seen here, and their size with all that is under them
        self.objects = self.fields = 0  # how many of them were objects, and their keys


class Paths:
    """`known` keys are never folded. Those under a name that ends in one of `maps` always are."""

    def __init__(self, known: Container[str] = (), maps: tuple[str, ...] = ()) -> None:
        self.root = Node()
        self._known, self._maps, self._nodes = known, maps, 0
        self._fields: dict[Path, frozenset[str]] = {}

    def child(self, node: Node, key: str) -> Node:
        """For a key that `node.children` lacks."""
        is_full = len(node.children) >= _MOST_CHILDREN or self._nodes >= _MOST_NODES
        is_data = is_full or node.name.endswith(self._maps) or not is_like_a_key(key)
        return self._named(node, ANY_KEY if is_data else key)

    def items(self, node: Node) -> Node:
        return self._named(node, ANY_ITEM)

    def path_of(self, node: Node) -> Path:
        """Once every value is in, since only then is it known which keys are data."""
        if node.parent is None:
            return ()
        return (*self.path_of(node.parent), ANY_KEY if self._is_data(node) else node.name)

    def folded(self, sizes: Mapping[Node, float]) -> dict[Path, float]:
        found: dict[Path, float] = {}
        for node, size in sizes.items():
            path = self.path_of(node)
            found[path] = found.get(path, 0) + size
        return found

    def is_field(self, path: Path) -> bool:
        """Whether its last key is evidently a field's name, and not data such as a person's."""
        if (above := path[:-1]) not in self._fields:
            nodes = [self.root]
            for step in above:
                nodes = [each for node in nodes for each in self._children_at(node, step)]
            self._fields[above] = frozenset().union(*map(self._fields_of, nodes))
        return path[-1] in self._fields[above]

    def _children_at(self, node: Node, step: str) -> list[Node]:
        if step == ANY_KEY:
            return [e for e in node.children.values() if e.name == ANY_KEY or self._is_data(e)]
        return [node.children[step]] if step in node.children else []

    def _fields_of(self, node: Node) -> set[str]:
        """A map's values are all of one kind and its keys unknown, where a record's are not."""
        keys = {name: each for name, each in node.children.items() if name != ANY_ITEM}
        known = {name for name in keys if name in self._known or is_known_name(name)}
        kinds = {float if each.kind is int else each.kind for each in keys.values()}
        if len(kinds) == 1 and len(known) < len(keys) / 2:  # in which Page is somebody too
            return {name for name in known if name in self._known}
        if len(kinds) > 1 and len(known) >= 2 * len(keys) / 3 and node.objects >= _MANY_RECORDS:
            # What every one of many records has, beside known fields, is a field as well,
            # unless it could be a bare surname.
            always = (name for name, each in keys.items() if each.values == node.objects)
            return known | {name for name in always if any(map(is_word_of_code, words_in(name)))}
        return known

    def _named(self, node: Node, name: str) -> Node:
        if name not in node.children:
            node.children[name] = Node(name, node)
            self._nodes += 1
        return node.children[name]

    def _is_data(self, node: Node) -> bool:
        """One of a crowd of keys, in each object or across them, unless it stands out by size."""
        parent = node.parent
        if not parent or node.name == ANY_ITEM or len(parent.children) <= _MOST_FIELDS:
            return False
        if parent.fields > _MOST_FIELDS * parent.objects:
            return node.bytes < _HEAVY * parent.bytes
        is_rare = node.values < max(_RARE * parent.objects, 2)
        return is_rare and node.bytes < _HEAVY * parent.bytes and node.name not in self._known


def subtrees(sizes: Mapping[Path, float]) -> Counter[Path]:
    """Each path's bytes, with those of all that is under it."""
    under: Counter[Path] = Counter()
    for path, size in sizes.items():
        for length in range(len(path) + 1):
            under[path[:length]] += round(size)
    return under


def dominant(sizes: Mapping[Path, float], share: float) -> Path:
    """The deepest path with this share of the bytes. It ends on a named key."""
    under = subtrees(sizes)
    path = max((each for each in under if under[each] >= share * under[()]), key=len, default=())
    while path and path[-1] in (ANY_KEY, ANY_ITEM):
        path = path[:-1]
    return path
