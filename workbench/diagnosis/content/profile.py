"""Reads a table's sample, and says what its rows hold."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice
from typing import Any

from workbench.base.text import quoted
from workbench.diagnosis.content.column import Column, ColumnReader
from workbench.diagnosis.content.dead_rows import Test, tests_of
from workbench.diagnosis.content.groups import Grouper, Groups, Label
from workbench.diagnosis.content.json_paths import Paths
from workbench.diagnosis.links import Link, links_of
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.storage import MOST_COLUMNS, ROW_BYTES, Sample, Tree, added, column_sizes

_LEAST_SHARE, _LARGEST_NEIGHBOUR = 0.02, 2_000_000
MAPS = ("answers",)  # in which a question is the key of its answer


@dataclass(slots=True)
class Tally:
    rows: float = 0
    bytes: float = 0


@dataclass(frozen=True)
class Profile:
    tree: Tree
    sampled_rows: int | None  # None if all were read
    columns: dict[str, Column]  # those with a share of the bytes worth splitting
    groups: Groups
    links: list[Link]
    row_states: dict[Test, dict[int, Tally]]  # by ALIVE, DEAD or ORPHANED

    @property
    def rows(self) -> int:
        return self.tree.rows or 0

    @property
    def bytes(self) -> int:
        return self.tree.content_bytes or 0

    @property
    def about(self) -> str:
        """What to put before a figure from it."""
        return "about " if self.sampled_rows else ""


def profile_of(reader: Reader, tree: Tree, sample: Sample, known_keys: Container[str]) -> Profile:
    heaviest = set(nlargest(MOST_COLUMNS, tree.column_bytes, key=tree.column_bytes.__getitem__))
    names = [name for name in tree.column_bytes if name in heaviest]
    links = links_of(reader.schema, tree.name)
    runnable = (each for each in tests_of(reader, tree.name, links) if _runs(reader, tree, each))
    tests = list(islice(runnable, MOST_COLUMNS - 1))
    least = max(_LEAST_SHARE * (tree.content_bytes or 0), 1)
    readers = {
        name: ColumnReader(Paths(known_keys, MAPS))
        for name, size in tree.column_bytes.items()
        if size >= least
    }
    linked = {link.column for link in links}
    groupers = [Grouper(name, is_link=name in linked) for name in names]
    groups, seen = Groups(), 0
    row_states: dict[Test, dict[int, Tally]] = {test: defaultdict(Tally) for test in tests}
    for row, is_counted in _rows(reader, tree, sample, names, tests):
        size = row[-1]
        weight = sample.weight(size) if is_counted else 0
        labels: list[Label] = []
        for name, grouper, value in zip(names, groupers, row, strict=False):
            is_text = name in readers and type(value) is bytes and value
            if type(parsed := readers[name].add(value, weight) if is_text else None) is dict:
                labels += grouper.labels_inside(parsed)
            elif not grouper.is_a_measure:
                labels += grouper.labels(value)
        if is_counted:
            seen += 1
            groups.add(labels, size, weight)
            for tallies, state in zip(row_states.values(), row[len(names) :], strict=False):
                tallies[state].rows += weight
                tallies[state].bytes += weight * size
        row = value = parsed = None  # so that two huge rows are never held at once
    is_sampled = bool(sample.threshold)
    columns = {
        name: each.finish(tree.column_bytes[name], is_sampled=is_sampled)
        for name, each in readers.items()
    }
    texts = {name: column for name, column in columns.items() if column.bands}
    return Profile(tree, seen if is_sampled else None, texts, groups, links, row_states)


def _runs(reader: Reader, tree: Tree, test: Test) -> bool:
    """It does not if it needs a collation of the file's own program."""
    query = f"SELECT {test.sql} FROM {quoted(tree.name)} AS row LIMIT 1"
    return reader.ask(query, pause=False) is not None


def _rows(
    reader: Reader, tree: Tree, sample: Sample, names: Sequence[str], tests: Sequence[Test]
) -> Iterator[tuple[Any, bool]]:
    """Each one's values, states and size; and whether it counts, or only shows what came before."""
    size, key = added(column_sizes(reader, tree.name)), reader.key(tree.name)
    columns = ", ".join([*map(quoted, names), *(test.sql for test in tests), size])
    select = f"SELECT {columns} FROM {quoted(tree.name)} AS row"
    if sample.rowids is None:
        chosen = f"{select} WHERE {size} + {ROW_BYTES} > ? * fraction()"
        yield from ((row, True) for row in reader.stream(chosen, sample.threshold))
        return
    # A snapshot repeats the one before it, which a sample would hardly ever hold as well.
    earlier = f"{select} WHERE {key} = (SELECT max({key}) FROM {quoted(tree.name)} WHERE {key} < ?)"
    earlier += f" AND {key} > ? AND {size} BETWEEN {ROW_BYTES} AND {_LARGEST_NEIGHBOUR}"
    for place, rowid in enumerate(sample.rowids):
        if sample.threshold:
            last = sample.rowids[place - 1] if place else -(2**63)
            yield from ((row, False) for row in reader.ask(earlier, rowid, last, pause=False) or ())
        found = reader.ask(f"{select} WHERE {key} = ?", rowid, pause=not place % 500) or []
        while found:
            yield found.pop(), True
