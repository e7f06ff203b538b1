"""The results file. Keys that this release does not know are ignored."""

import json
from dataclasses import asdict, dataclass, field

from workbench.results.checked import Node
from workbench.results.row import Note, Row

FORMAT = 1
_OPTIONAL = ("samples", "causes", "ceiling")


@dataclass(frozen=True, repr=False)
class Document:
    rows: tuple[Row, ...]
    environment: dict[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    # By study. A row's other parameters describe what was found, and cannot be set.
    settable: dict[str, list[str]] = field(default_factory=dict)
    # The `module:name` of each study and variant that was a user's own.
    references: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> str:
        """One row to a line, so that a committed baseline diffs well."""
        head = {key: getattr(self, key) for key in ("environment", "settable", "references")}
        members = [
            f'"{key}": {json.dumps(value)}' for key, value in {"format": FORMAT, **head}.items()
        ]
        rows = (
            {key: value for key, value in asdict(row).items() if value or key not in _OPTIONAL}
            for row in self.rows
        )
        for key, items in (("notes", map(asdict, self.notes)), ("rows", rows)):
            lines = ",".join(f"\n  {json.dumps(item)}" for item in items)
            members.append(f'"{key}": [{lines}]')
        return "{" + ",\n ".join(members) + "}\n"


def parse(root: Node) -> Document:
    root.format("format", FORMAT)
    rows: dict[object, Row] = {}
    for node in root.get("rows"):
        row = _row(node)
        if rows.setdefault(row.key, row) is not row:
            raise node.error("repeats the study, variant, params and metric of an earlier row")
    return Document(
        tuple(rows.values()),
        {
            key: str(node.setting())
            for key, node in root.get("environment", {}).items()
            if isinstance(node.value, str | int | float)
        },
        tuple(
            Note(*(node.get(key).text() for key in ("kind", "study", "text")))
            for node in root.get("notes", [])
        ),
        {study: [n.text() for n in names] for study, names in root.get("settable", {}).items()},
        {name: node.text() for name, node in root.get("references", {}).items()},
    )


def _row(node: Node) -> Row:
    value, ceiling = node.get("value"), node.get("ceiling", None)
    return Row(
        study=node.get("study").text(),
        variant=node.get("variant").text(),
        params={name: setting.setting() for name, setting in node.get("params").items()},
        metric=node.get("metric").text(),
        value=None if value.value is None else value.number(),
        unit=node.get("unit").text(),
        samples=tuple(sample.number() for sample in node.get("samples", [])),
        causes={name: part.number() for name, part in node.get("causes", {}).items()},
        ceiling=None if ceiling.value is None else ceiling.number(),
    )
