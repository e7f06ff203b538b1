"""How the general rules and tables name a field or a group of rows."""

from collections.abc import Iterable
from itertools import takewhile

from workbench.diagnosis.catalog import Link
from workbench.diagnosis.content.groups import Group, is_common, is_label
from workbench.diagnosis.content.paths import Path
from workbench.diagnosis.content.profile import Profile
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, GroupEvidence
from workbench.diagnosis.names import ANY_ITEM, ANY_KEY, joined, steps_of
from workbench.diagnosis.reader import as_text
from workbench.results.metrics import show_bytes
from workbench.sqlite.text import identifier
from workbench.text import counted, quoted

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
