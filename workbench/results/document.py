"""The results file. Keys that this release does not know are ignored."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from workbench.results.checked import Node, read_json
from workbench.results.row import Note, Row

FORMAT = 1
_OPTIONAL = ("samples", "causes")

Contents = tuple[tuple[Row, ...], dict[str, str], tuple[Note, ...], dict[str, list[str]]]


def write(
    rows: Iterable[Row],
    environment: Mapping[str, str],
    notes: Iterable[Note],
    settable: Mapping[str, list[str]],
) -> str:
    """One row to a line, so that a committed baseline diffs well."""
    head = {"format": FORMAT, "environment": environment, "settable": settable}
    members = [f'"{key}": {json.dumps(value)}' for key, value in head.items()]
    for key, items in (("notes", map(asdict, notes)), ("rows", map(row_to_json, rows))):
        members.append(f'"{key}": [' + ",".join(f"\n  {json.dumps(item)}" for item in items) + "]")
    return "{" + ",\n ".join(members) + "}\n"


def row_to_json(row: Row) -> dict[str, Any]:
    return {key: value for key, value in asdict(row).items() if value or key not in _OPTIONAL}


def read(path: Path) -> Contents:
    return parse(read_json(path))


def parse(root: Node) -> Contents:
    root.format("format", FORMAT)
    rows: dict[object, Row] = {}
    for node in root.get("rows"):
        row = _row(node)
        if rows.setdefault(row.key, row) is not row:
            raise node.error("repeats the study, variant, params and metric of an earlier row")
    return (
        tuple(rows.values()),
        {
            key: str(node.setting())
            for key, node in root.get("environment", {}).items()
            if node.value
        },
        tuple(
            Note(*(node.get(key).text() for key in ("kind", "study", "text")))
            for node in root.get("notes", [])
        ),
        {study: [n.text() for n in names] for study, names in root.get("settable", {}).items()},
    )


def _row(node: Node) -> Row:
    value = node.get("value")
    return Row(
        study=node.get("study").text(),
        variant=node.get("variant").text(),
        params={name: setting.setting() for name, setting in node.get("params").items()},
        metric=node.get("metric").text(),
        value=None if value.value is None else value.number(),
        unit=node.get("unit").text(),
        samples=tuple(sample.number() for sample in node.get("samples", [])),
        causes={name: part.number() for name, part in node.get("causes", {}).items()},
    )
