"""Everything that was counted in a SQLite file, for the rules and the tables to read."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from workbench.base.progress import progress_bar
from workbench.diagnosis.content.profile import Profile, profile_of
from workbench.diagnosis.finding import sizeable
from workbench.diagnosis.names import Names
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.segments import Segments, weigh_segments
from workbench.diagnosis.storage import Storage, Tree
from workbench.sqlite.full_text import full_text_indexes

_LEAST_GLANCED_SHARE = 0.03


@dataclass
class FileFacts:
    reader: Reader
    names: Names
    storage: Storage
    covered: Container[str] = ()  # tables that a subject's own rules judge
    profiles: dict[str, Profile] = field(default_factory=dict)
    segments: list[Segments] = field(default_factory=list)  # of the larger full-text indexes

    @cached_property
    def shadows(self) -> dict[str, str]:
        """The virtual table that each shadow table belongs to."""
        schema = self.reader.schema
        return {table: name for name in schema.virtual_tables for table in schema.shadows_of(name)}

    def judged_tables(self) -> Iterator[Tree]:
        """Those that the general rules apply to, largest first."""
        shadows = self.shadows
        for tree in self.storage.trees:
            is_own = tree.name not in shadows and not tree.name.startswith("sqlite_")
            if tree.is_table and is_own and tree.name not in self.covered:
                yield tree

    def judged_profiles(self) -> Iterator[Profile]:
        return (self.profiles[t.name] for t in self.judged_tables() if t.name in self.profiles)

    def share(self, size: float) -> float:
        return min(size / (self.storage.whole_bytes or 1), 1)

    def with_indexes(self, tree: Tree) -> int:
        return tree.size + sum(index.size for index in self.storage.indexes_of(tree.name))

    def share_of_rows(self, profile: Profile, size: float) -> float:
        """Whole rows take their part of the table's pages and indexes with them."""
        return self.share(self.with_indexes(profile.tree) * min(size / (profile.bytes or 1), 1))

    def tree(self, name: str) -> str:
        """A table's or an index's name, as this diagnosis may show it."""
        return self.names.in_schema(name, "table")

    def column(self, name: str) -> str:
        return self.names.in_schema(name, "column")


def look_inside(
    reader: Reader,
    names: Names,
    storage: Storage,
    covered: Container[str] = (),
    *,
    skipped: Container[str] = (),
    full: bool = False,
) -> FileFacts:
    """Reads the sample of each table that was weighed. A covered one matters only if large."""
    facts = FileFacts(reader, names, storage, covered)
    large = (t for t in storage.trees if facts.share(t.size) >= _LEAST_GLANCED_SHARE)
    trees = [*facts.judged_tables(), *(tree for tree in large if tree.name in covered)]
    with progress_bar("Looking inside tables", len(trees), " tables") as bar:
        for tree in trees:
            if tree.rows and tree.sample and tree.name not in skipped:
                facts.profiles[tree.name] = profile_of(reader, tree, tree.sample, names.known.keys)
            bar.update()
    for index in full_text_indexes(reader.schema):
        size = sum(storage.by_name[name].size for name in index.segment_tables)
        if sizeable(size) and size >= _LEAST_GLANCED_SHARE * storage.used_bytes:
            facts.segments.append(weigh_segments(reader, storage, index, full=full))
    return facts
