"""Indexes that outweigh what they index, full-text ones too, and indexes that another covers."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from workbench.base.text import quoted, show_bytes
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, Finding, grade, sizeable
from workbench.diagnosis.segments import Segments
from workbench.diagnosis.tables import SHRINK, THEN_SHRINK, part
from workbench.sqlite.schema import Index, Table
from workbench.sqlite.text import folded, mentions, tokens


def dead_segments(facts: FileFacts) -> Iterator[Finding]:
    """Weighed against what VACUUM would leave, since the same deletions also free pages."""
    for segments in facts.segments:
        index, size = segments.full_text, segments.bytes
        name, (dead, unindexed) = facts.tree(index.name), _dead_bytes(facts, segments)
        evidence = Evidence(table=name, tables=[*map(facts.tree, index.segment_tables)], bytes=dead)
        summary = (
            f"The full-text index {name} takes {show_bytes(size)} in {evidence['tables'][0]}, "
            f"and about {part(facts, dead)} of that is dead: words of deleted or rewritten rows."
        )
        command, how = "optimize", f"{SHRINK} does both on a copy."
        if unindexed or not index.table.columns:
            command = "rebuild" if unindexed else command
            how = "Do it where the index's tokenizer is loaded, as it is in its own program."
        if unindexed:
            summary += f" It lists {unindexed:,} more rows than the table that it indexes has."
            how += " Add triggers that tell the index of each deletion."
        elif segments.is_calculated:
            evidence["calculated"] = ["bytes"]
            summary += " That is calculated from the number of words that it should hold."
        if not facts.names.is_anonymous:
            evidence["fix_sql"] = [index.command(command), "VACUUM"]
        share = dead / facts.storage.used_bytes
        yield Finding(
            "dead-segments",
            summary,
            evidence,
            f"Run the index's '{command}' command, and then VACUUM. VACUUM alone keeps the dead "
            f"words. {how}",
            share * grade(share, 0.05, 0.15) * grade(dead / size, 0.3, 0.45) * sizeable(dead),
        )


def _dead_bytes(facts: FileFacts, segments: Segments) -> tuple[int, int]:
    """With the rows that left its external content unannounced, if they are the greater part."""
    trees, index, dead = facts.storage.by_name, segments.full_text, segments.dead_bytes or 0
    content, listed = trees.get(index.option("content")), trees.get(f"{index.name}_docsize")
    if content and content.rows is not None and listed and listed.rows:
        gone = listed.rows - content.rows
        if (stale := round((segments.bytes - dead) * gone / listed.rows)) > dead:
            return dead + stale, gone
    return dead, 0


def empty_slots(facts: FileFacts) -> Iterator[Finding]:
    for table in facts.reader.schema.virtual_tables.values():
        size, vectors, slots = _empty_slots(facts, table)
        if not (share := facts.share(size)):
            continue
        name, advice = facts.tree(table.name), "Deleted vectors leave their slots empty."
        if mentions(table.sql, "partition"):
            advice = "Each partition has chunks of its own, so use fewer, or a smaller chunk_size."
        yield Finding(
            "empty-slots",
            f"The vector table {name} has room for {slots:,} vectors, and holds {vectors:,}. "
            f"The empty slots take {part(facts, size)}.",
            Evidence(table=name, rows=vectors, bytes=size),
            "With sqlite-vec loaded, copy its rows out, drop it, create it again and copy them "
            f"back. VACUUM alone keeps the slots. {advice} {THEN_SHRINK}",
            share * grade(share, 0.1, 0.2) * grade(1 - vectors / slots, 0.3, 0.45) * sizeable(size),
        )


def _empty_slots(facts: FileFacts, table: Table) -> tuple[int, int, int]:
    """Their bytes, the vectors, and all slots. sqlite-vec allots them a chunk at a time."""
    listed = facts.storage.by_name.get(f"{table.name}_rowids")
    if table.module != "VEC0" or not listed or listed.rows is None:
        return 0, 0, 0
    chunks = quoted(f"{table.name}_chunks")
    slots = facts.reader.number(f"SELECT sum(size) FROM {chunks}") or 1
    last_chunk = facts.reader.number(f"SELECT max(size) FROM {chunks}") or 1
    own = (name for name in facts.reader.schema.shadows_of(table.name) if "chunks" in name)
    return _size(facts, own) * max(slots - last_chunk - listed.rows, 0) // slots, listed.rows, slots


def shadow_tables(facts: FileFacts) -> Iterator[Finding]:
    """A full-text index with its own copy of the text is a little larger than that text."""
    schema = facts.reader.schema
    shadows = {name: schema.shadows_of(name) for name in schema.virtual_tables}
    sizes = {name: _size(facts, own) for name, own in shadows.items()}
    for segments in facts.segments:
        dead, _ = _dead_bytes(facts, segments)
        sizes[segments.full_text.name] -= dead if dead > 0.3 * segments.bytes else 0
    for name, table in schema.virtual_tables.items():
        if _empty_slots(facts, table)[0] > sizes[name] / 2:
            sizes[name] = 0
    copies = {name: _size(facts, {f"{name}_content"} & {*own}) for name, own in shadows.items()}
    tables = (t for t in facts.storage.trees if t.is_table and t.name not in facts.shadows)
    ordinary, together = sum(tree.size for tree in tables), sum(sizes.values())
    # With next to nothing beside them, they are no index of the data. They are the data.
    if not ordinary or ordinary < 0.03 * together or ordinary < max(copies.values(), default=0) / 3:
        return
    for virtual in schema.virtual_tables.values():
        size, copy, name = sizes[virtual.name], copies[virtual.name], facts.tree(virtual.name)
        summary = (
            f"Virtual table {name} keeps {part(facts, size)} in its shadow tables, beside "
            f"{show_bytes(ordinary)} in all the ordinary tables."
        )
        advice = ["Drop it if nothing searches it."]
        if copy:
            summary += f" {show_bytes(copy)} of that is its own copy of the text."
            advice.append("With external content (content=TABLE) it would keep no copy.")
        if has_trigrams(virtual.sql):
            advice.append("Trigrams take several times the room of words; index fewer columns.")
        if size < together:
            summary += f" All virtual tables together take {part(facts, together)}."
        share = facts.share(size)
        yield Finding(
            "shadow-tables",
            summary,
            {
                "table": name,
                "tables": [*map(facts.tree, shadows[virtual.name])],
                "bytes": size,
                "content_bytes": copy,
            },
            " ".join([*advice, THEN_SHRINK]),
            share * grade(share, 0.08, 0.16) * sizeable(size) * grade(together / ordinary, 1.3, 2),
        )


def redundant_indexes(facts: FileFacts) -> Iterator[Finding]:
    needed = facts.reader.schema.required_indexes()
    for table in (tree.name for tree in facts.storage.trees if tree.name in facts.reader.columns):
        pairs = [
            (facts.storage.by_name[index].size, facts.tree(index), wider and facts.tree(wider))
            for index, wider in _redundant(facts, table)
            if index not in facts.names.known.schema and folded(index) not in needed
        ]
        if pairs:
            pairs.sort(reverse=True)
            size, (_, index, wider) = sum(each[0] for each in pairs), pairs[0]
            covers = (f"{each} is covered by {by or 'the primary key'}" for _, each, by in pairs)
            yield Finding(
                "redundant-index",
                f"On {facts.tree(table)}, {'; '.join(covers)}. That wastes {part(facts, size)}, "
                "and slows every write.",
                {"table": facts.tree(table), "index": index, "covered_by": wider, "bytes": size},
                "DROP INDEX: the other one serves the same lookups. `workbench tune --change` "
                f"proves that on a recording. {THEN_SHRINK}",
                facts.share(size) * sizeable(size) * grade(facts.share(size), 0.01, 0.04),
            )


def oversized_indexes(facts: FileFacts) -> Iterator[Finding]:
    for tree in facts.judged_tables():
        indexes = facts.storage.indexes_of(tree.name)
        size = sum(each.size for each in indexes)
        if size and tree.size:
            share, largest = facts.share(size), facts.tree(indexes[0].name)
            yield Finding(
                "oversized-indexes",
                f"The indexes on {facts.tree(tree.name)} take {part(facts, size)}, "
                f"{size / tree.size:.1f} times the table. The largest of {len(indexes)} is "
                f"{largest}, at {show_bytes(indexes[0].size)}.",
                {"table": facts.tree(tree.name), "index": largest, "bytes": size},
                "Record the program with `workbench record --keep`, and `workbench tune` names the "
                f"indexes that it never reads. {THEN_SHRINK}",
                0.5
                * share
                * grade(share, 0.2, 0.4)
                * sizeable(size)
                * grade(size / tree.size, 2.2, 4),
            )


def _redundant(facts: FileFacts, table: str) -> Iterator[tuple[str, str]]:
    """Each with the index that covers it, or with "" for the rowid. Of twins, one stays."""
    whole = [each for each in facts.reader.schema.tables[table].indexes if not each.is_partial]
    whole.sort(key=lambda each: (len(each.keys), each.is_unique, each.name.startswith("sqlite_")))
    rowid = facts.reader.rowid_column(table)
    for place, index in enumerate(whole):
        if index.name.startswith("sqlite_") or index.name not in facts.storage.by_name:
            continue
        if rowid and [key.column for key in index.keys] == [rowid]:
            yield index.name, ""
        elif wider := next((e for e in reversed(whole[place + 1 :]) if _covers(e, index)), None):
            yield index.name, wider.name


def _covers(wider: Index, index: Index) -> bool:
    """A unique index is also a constraint, which only its twin enforces."""
    if index.is_unique and not (wider.is_unique and len(wider.keys) == len(index.keys)):
        return False
    pairs = list(zip(index.keys, wider.keys, strict=False))
    is_prefix = all(
        a.column and (a.column, a.collation) == (b.column, b.collation) for a, b in pairs
    )
    # An index can be read backwards, but only as a whole.
    return is_prefix and len({a.is_descending == b.is_descending for a, b in pairs}) == 1


def has_trigrams(sql: str) -> bool:
    pairs = pairwise(token for token in tokens(sql) if token.syntax != "=")
    settings = (setting.name for name, setting in pairs if name.is_named("tokenize"))
    return any(word.is_named("trigram") for each in settings for word in tokens(each))


def _size(facts: FileFacts, tables: Iterable[str]) -> int:
    return sum(facts.with_indexes(facts.storage.by_name[name]) for name in tables)


RULES = (dead_segments, empty_slots, shadow_tables, redundant_indexes, oversized_indexes)
