"""How the general rules and tables name a field or a group of rows."""

from collections.abc import Iterable

from workbench.diagnosis.content.groups import Group, as_identifier
from workbench.diagnosis.content.paths import Path
from workbench.diagnosis.content.profile import Profile
from workbench.diagnosis.facts import FileFacts
from workbench.diagnosis.finding import Evidence, GroupEvidence
from workbench.results.metrics import show_bytes
from workbench.text import counted, quoted

SHRINK = "`workbench shrink FILE --into NEW.sqlite`"
THEN_SHRINK = f"Afterwards {SHRINK} gives the space back."
_LOOKUP_COLUMNS = 3  # a table of an id and a name, such as that of a log's sources


def part(facts: FileFacts, size: float) -> str:
    return f"{show_bytes(size)} ({facts.share(size):.0%} of the file)"


def place(facts: FileFacts, profile: Profile, column: str, path: Path = ()) -> Evidence:
    found = Evidence(table=facts.tree(profile.tree.name), column=facts.column(column))
    return found | Evidence(path=facts.names.path(path)) if path else found


def field_name(evidence: Evidence) -> str:
    column = f"{evidence['table']}.{evidence['column']}"
    return f"{evidence['path']} in {column}" if "path" in evidence else column


def group_evidence(facts: FileFacts, profile: Profile, group: Group) -> GroupEvidence:
    return {
        "column": facts.column(group.dimension.column),
        "path": facts.names.path(group.dimension.path),
        "value": facts.names.value(group.value, _looked_up(facts, profile, group)),
        "rows": round(group.rows),
        "bytes": round(group.bytes),
    }


def condition(group: GroupEvidence) -> str:
    return f"{group['path'] or group['column']} = {group['value']}"


def groups_in_words(profile: Profile, groups: Iterable[GroupEvidence]) -> str:
    return "; ".join(
        f"{condition(each)} has {profile.about}{counted(each['rows'], 'row')} "
        f"({each['rows'] / profile.rows:.1%}) and {each['bytes'] / profile.bytes:.1%} of the bytes"
        for each in groups
    )


def _looked_up(facts: FileFacts, profile: Profile, group: Group) -> str | None:
    """A number that points into a lookup table is shown with its name there."""
    link = next((each for each in profile.links if each.column == group.dimension.column), None)
    columns = facts.reader.columns[link.parent] if link else []
    if link and type(group.value) is int and len(columns) <= _LOOKUP_COLUMNS:
        query = f"SELECT * FROM {quoted(link.parent)} WHERE {quoted(link.key)} = ?"
        for row in facts.reader.ask(query, group.value) or ():
            for column, value in zip(columns, row, strict=False):
                if type(value) is bytes and (name := as_identifier(value, column)):
                    return f"{group.value} ({name})"
    return group.identifier
