"""Where any file's bytes are: by table, column, JSON path and group, each with a reason."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, takewhile
from operator import itemgetter

from workbench.base.text import counted, quoted, show_bytes
from workbench.diagnosis.content.column import Column
from workbench.diagnosis.content.groups import Group, is_common, is_label, without_twins
from workbench.diagnosis.content.json_paths import Path, dominant, subtrees
from workbench.diagnosis.content.profile import Profile
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, GroupEvidence, Record, Table
from workbench.diagnosis.links import Link
from workbench.diagnosis.names import ANY_ITEM, ANY_KEY, joined, steps_of
from workbench.diagnosis.reader import as_text
from workbench.diagnosis.storage import Tree
from workbench.sqlite.text import identifier

SHRINK = "`workbench shrink FILE --into NEW.sqlite`"
THEN_SHRINK = f"Afterwards {SHRINK} gives the space back."
_LOOKUP_COLUMNS = 3  # a table of an id and a name, such as that of a log's sources
_WEIGHED_COLUMNS, _LISTED = 4, 5


def part(facts: FileFacts, size: float) -> str:
    return f"{show_bytes(size)} ({facts.share(size):.0%} of the file)"


def place(facts: FileFacts, profile: Profile, column: str, path: Path = ()) -> Evidence:
    found = Evidence(table=facts.tree(profile.tree.name), column=facts.column(column))
    if path:
        found["path"] = shown = path_name(facts, profile, column, path)
        if shown in facts.names.masked:
            found["path_sql"] = keys_sql(profile.tree.name, column, shown)
    return found


def path_name(facts: FileFacts, profile: Profile, column: str, path: Path) -> str:
    return facts.names.path(path, profile.columns[column].is_field) if path else ""


def keys_sql(table: str, column: str, path: str) -> str:
    """Lists the heaviest paths that a masked one could stand for."""
    steps = steps_of(path)
    known = joined([*takewhile(lambda step: step not in (ANY_KEY, ANY_ITEM), steps)])
    return (
        f"SELECT node.fullkey, sum(length(node.value)) AS bytes FROM {identifier(table)} AS t, "
        f"json_tree({_json_in(column)}, '{f'$.{known}' if known else '$'}') AS node "
        "GROUP BY 1 ORDER BY 2 DESC LIMIT 20"
    )


def field_name(evidence: Evidence) -> str:
    column = f"{evidence['table']}.{evidence['column']}"
    return f"{evidence['path']} in {column}" if "path" in evidence else column


def group_evidence(facts: FileFacts, profile: Profile, group: Group) -> GroupEvidence:
    column, value, is_plain = group.dimension.column, group.text, group.is_common
    lookup, name = _looked_up(facts, profile, group) or ("", "")
    if lookup:
        value, is_plain = f"{value} ({name})", is_common(name, lookup)
    found: GroupEvidence = {
        "column": facts.column(column),
        "path": path_name(facts, profile, column, group.dimension.path),
        "value": facts.names.value(value, is_common=is_plain),
        "rows": round(group.rows),
        "bytes": round(group.bytes),
        "sql": "",
    }
    if {found["value"], found["path"]} & facts.names.masked:
        found["sql"] = _group_sql(profile, group, found["path"], lookup)
    return found


def _group_sql(profile: Profile, group: Group, path: str, lookup: str) -> str:
    """Lists the heaviest values with their rows, by which the masked one can be told."""
    column, source = group.dimension.column, f"{identifier(profile.tree.name)} AS t"
    value = own = f"t.{identifier(column)}"
    listed = _LISTED + profile.groups.ranked(group.dimension).index(group)
    if ANY_KEY in steps_of(path):
        value, listed = "node.fullkey || ' = ' || node.atom", 10 * listed
        source += f", json_tree({_json_in(column)}) AS node WHERE node.type = 'text'"
    elif path:
        value = f"json_extract({_json_in(column)}, '$.{path}')"
    elif group.dimension.is_prefix:
        value = f"substr({own}, 1, {len(group.text) - 1})"
    sizes = profile.tree.column_bytes
    heaviest = sorted(profile.columns, key=lambda name: -sizes[name])[:_WEIGHED_COLUMNS]
    size = " + ".join(f"total(length(t.{identifier(name)}))" for name in heaviest or [column])
    also = ""
    if lookup and (link := _link_of(profile, group)):
        also = f", (SELECT p.{identifier(lookup)} FROM {identifier(link.parent)} AS p "
        also += f"WHERE p.{identifier(link.key)} = {own}) AS name"
    return (
        f"SELECT {value} AS value, count(*) AS row_count, {size} AS bytes{also} FROM {source} "
        f"GROUP BY 1 ORDER BY 3 DESC LIMIT {listed}"
    )


def _json_in(column: str) -> str:
    text = f"CAST(t.{identifier(column)} AS TEXT)"
    return f"iif(json_valid({text}), {text}, NULL)"


def condition(group: GroupEvidence) -> str:
    return f"{group['path'] or group['column']} = {group['value']}"


def groups_in_words(profile: Profile, groups: Iterable[GroupEvidence]) -> str:
    return "; ".join(
        f"{condition(each)} has {profile.about}{counted(each['rows'], 'row')} "
        f"({each['rows'] / profile.rows:.1%}) and "
        f"{each['bytes'] / (profile.bytes or 1):.1%} of the bytes"
        for each in groups
    )


def _link_of(profile: Profile, group: Group) -> Link | None:
    return next((each for each in profile.links if each.column == group.dimension.column), None)


def _looked_up(facts: FileFacts, profile: Profile, group: Group) -> tuple[str, str] | None:
    """For a number that points into a lookup table, the column with its name, and that name."""
    link = _link_of(profile, group)
    columns = facts.reader.columns[link.parent] if link else []
    if link and type(group.value) is int and len(columns) <= _LOOKUP_COLUMNS:
        listed = ", ".join(map(quoted, columns))
        query = f"SELECT {listed} FROM {quoted(link.parent)} WHERE {quoted(link.key)} = ?"
        for row in facts.reader.ask(query, group.value) or ():
            for column, value in zip(columns, row, strict=True):
                if type(value) is bytes and is_label(as_text(value), column):
                    return column, as_text(value)
    return None


MOST_ROWS = 50
_DIMENSIONS, _GROUPS = 4, 3  # of each table, and of each dimension
_WHOLE_SHARE = 0.85  # a subtree with one child this large is shown as that child


def file_tables(facts: FileFacts) -> dict[str, Table]:
    sampled = [each.sampled_rows for each in facts.profiles.values() if each.sampled_rows]
    note = f"Estimated from {sum(sampled):,} rows, chosen by size." if sampled else ""
    return {
        "storage": Table("Tables and indexes", [_tree(facts, t) for t in facts.storage.trees]),
        "columns": Table("Columns", _largest(_columns(facts))),
        "fields": Table("Fields", _largest(_fields(facts)), note),
        "groups": Table("Values that group rows", _largest(_groups(facts)), note),
    }


def finest_rows(facts: FileFacts) -> list[Record]:
    """Bytes by table, column and the path of each leaf. They add up to the content."""
    rows = []
    for tree in facts.storage.trees:
        profile = facts.profiles.get(tree.name)
        for name, size in tree.column_bytes.items():
            leaves = Counter[str]()
            if profile and name in profile.columns:
                for path, part in profile.columns[name].paths.items():
                    leaves[path_name(facts, profile, name, path)] += round(part)
            leaves[""] += size - leaves.total()
            where = {"table": facts.tree(tree.name), "column": facts.column(name)}
            rows += [where | {"path": path, "bytes": n} for path, n in leaves.most_common() if n]
    return rows


def _largest(rows: Iterator[Record]) -> list[Record]:
    return sorted(rows, key=lambda row: -row["bytes"])[:MOST_ROWS]


def _tree(facts: FileFacts, tree: Tree) -> Record:
    return {
        "name": facts.tree(tree.name),
        "index_of": "" if tree.is_table else facts.tree(tree.table),
        "rows": tree.rows,
        "content_bytes": tree.content_bytes,
        "disk_bytes": tree.disk_bytes,
        "ids_issued": tree.ids_issued,
        "why": _why_a_tree(facts, tree),
    }


def _why_a_tree(facts: FileFacts, tree: Tree) -> str:
    if owner := facts.shadows.get(tree.table):
        return f"part of {facts.tree(owner)}"
    table = facts.storage.by_name.get(tree.table, tree)
    if not table.rows or not tree.size:
        return ""
    each = show_bytes(tree.size / table.rows)
    if not tree.content_bytes:
        return f"{each} for each row of {facts.tree(tree.table)}"
    column, size = max(tree.column_bytes.items(), key=itemgetter(1))
    return f"{each} a row; {size / tree.content_bytes:.0%} is {facts.column(column)}"


def _columns(facts: FileFacts) -> Iterator[Record]:
    for tree in facts.storage.trees:
        for name, size in tree.column_bytes.items():
            if size:
                yield {"table": facts.tree(tree.name), "column": facts.column(name), "bytes": size}


def _fields(facts: FileFacts) -> Iterator[Record]:
    for profile in facts.profiles.values():
        for name, column in profile.columns.items():
            under = subtrees(column.paths)
            where = f"{facts.tree(profile.tree.name)}.{facts.column(name)}"
            alike: defaultdict[str, list[Path]] = defaultdict(list)  # once they are masked
            for path in sorted(_parts(column.paths, under), key=lambda at: -under[at]):
                alike[path_name(facts, profile, name, path)].append(path)
            for shown, paths in list(alike.items())[:12]:
                yield {
                    "field": f"{where} {shown}" if shown else where,
                    "bytes": sum(under[path] for path in paths),
                    "why": _why_a_field(column, paths[0]),
                }


def _parts(leaves: dict[Path, float], under: Counter[Path]) -> Iterator[Path]:
    """Subtrees that do not overlap: a large one is opened up, but a list or a map stays whole."""
    children: defaultdict[Path, list[Path]] = defaultdict(list)
    for path in filter(None, under):
        children[path[:-1]].append(path)
    pending: list[Path] = [()]
    while pending:
        inside = children[path := pending.pop()]
        is_plain = sum(under[each] for each in inside) < under[path] / 2
        if is_plain or not inside or under[path] < under[()] / 10:
            yield path
        elif path and all(each[-1] in (ANY_KEY, ANY_ITEM) for each in inside):
            own = {each: size for each, size in leaves.items() if each[: len(path)] == path}
            yield max(dominant(own, _WHOLE_SHARE), path, key=len)
        else:
            pending += inside


def _why_a_field(column: Column, path: Path) -> str:
    def under(sizes: dict[Path, float]) -> float:
        return sum(size for each, size in sizes.items() if each[: len(path)] == path)

    sizes = [under(band.paths) for band in column.bands]
    whole = sum(sizes) or 1
    reasons: list[str] = []
    for band, reached in zip(column.bands, accumulate(sizes), strict=True):
        if reached >= whole / 2 and not reasons:
            reasons.append(f"within values of about {show_bytes(float(f'{band.size:.2g}'))}")
    if (repeated := min(under(column.repeated) / whole, 1)) >= 0.1:
        reasons.append(f"{repeated:.0%} repeats")
    return "; ".join(reasons)


def _groups(facts: FileFacts) -> Iterator[Record]:
    for profile in facts.judged_profiles():
        groups = profile.groups
        dimensions = (each.dimension for each in groups.leaders(profile.rows)[:_DIMENSIONS])
        for group in without_twins(g for at in dimensions for g in groups.ranked(at)[:_GROUPS]):
            if group.is_nameable and (group.seen > 1 or group.bytes >= profile.bytes / 10):
                yield _group(facts, profile, group)


def _group(facts: FileFacts, profile: Profile, group: Group) -> Record:
    shown = group_evidence(facts, profile, group)
    return {
        "group": f"{facts.tree(profile.tree.name)}: {condition(shown)}",
        "rows": shown["rows"],
        "bytes": shown["bytes"],
        "why": f"{group.rows / profile.rows:.0%} of its rows, at "
        f"{show_bytes(group.bytes / group.rows)} each",
        "sql": shown["sql"],
    }
