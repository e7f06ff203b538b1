"""An entity's table: its whole payload as JSON, and columns that copy a few of its fields."""

import re
from typing import Any, NotRequired

from sqlalchemy import Column, Integer, MetaData, Table, Text, bindparam, case, func, literal_column
from sqlalchemy.dialects.sqlite import insert

from workbench.t3.pipeline.store.database import Row, Statement
from workbench.t3.pipeline.store.schema import key
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.transport.shapes import record_decoder

PREFIX = "orchestration_v2_projection_"
metadata = MetaData()

_MARKS: dict[str, Any] = {"": str, "#": int, "!": bool}


class Entity:
    """`columns` marks integers with `#`, booleans with `!`, and nullable ones with `?`.

    `owner` is the field behind `thread_id`, or None for the envelope's thread. `reads` declares the
    other fields that a rule reads. A `sticky` field keeps its stored value when a payload lacks it.
    """

    def __init__(
        self,
        name: str,
        columns: str,
        *,
        owner: str | None = "threadId",
        reads: Json | None = None,
        defaults: Json | None = None,
        sticky: str | None = None,
    ) -> None:
        self.name, self.sticky, self._defaults = PREFIX + name, sticky, defaults or {}
        (self.key, *_), *declared = re.findall(r"(\w+)([#!]?)(\??)", columns)
        self._fields = {self.key: "id"}
        hints: Json = {"id": str}
        table_columns = [key(self.key)]
        for column, mark, nullable in declared:
            table_columns.append(Column(column, Integer if mark else Text, nullable=bool(nullable)))
            field = owner if column == "thread_id" else _field_of(column)
            if field and column != "payload_json":
                self._fields[column] = field
                required = not nullable or hints.get(field) is str
                hints[field] = _MARKS[mark] if required else NotRequired[_MARKS[mark] | None]
        self.fields = hints | (reads or {})
        self._check = record_decoder(self.fields)
        self.table = Table(self.name, metadata, *table_columns)
        self.put = self._upsert()

    def decode(self, payload: Any) -> Json:
        """Raises `ShapeError`. Keys keep their order, and unknown ones stay."""
        self._check(payload)
        absent = {field: value for field, value in self._defaults.items() if field not in payload}
        decoded: Json = payload | absent if absent else payload
        return decoded

    def row(self, payload: Json, text: str, thread_id: str) -> Row:
        copied = {column: payload.get(field) for column, field in self._fields.items()}
        return {"thread_id": thread_id, "payload_json": text, **copied}

    def _upsert(self) -> Statement:
        names = self.table.c.keys()
        statement = insert(self.table).values({name: bindparam(name) for name in names})
        changes: Row = {name: statement.excluded[name] for name in names if name != self.key}
        if self.sticky:
            old, new = self.table.c.payload_json, statement.excluded.payload_json
            path: Any = literal_column(f"'$.{self.sticky}'")
            lost = func.json_type(new, path).is_(None) & func.json_type(old, path).is_not(None)
            kept = func.json_set(new, path, func.json_extract(old, path))
            changes["payload_json"] = case((lost, kept), else_=new)
        return Statement(statement.on_conflict_do_update(index_elements=[self.key], set_=changes))


def _field_of(column: str) -> str:
    column = re.sub("(default_)?provider$", "provider_instance_id", column)
    return re.sub("_(.)", lambda letter: letter[1].upper(), column)
