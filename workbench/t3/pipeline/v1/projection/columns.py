"""Payload fields as columns: the same names in snake_case, with a few stored as JSON."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from sqlalchemy import Table

from workbench.t3.pipeline.store.database import Row
from workbench.t3.pipeline.transport.jsontext import stringify

_JSON_FIELDS = frozenset({"scripts", "defaultModelSelection", "modelSelection"})


@cache
def _column(field: str) -> str:
    return re.sub("(?=[A-Z])", "_", field).lower()


def blank(table: Table) -> Row:
    return dict.fromkeys(table.c.keys())


def columns(fields: Mapping[str, Any]) -> Row:
    row = {}
    for field, value in fields.items():
        if field in _JSON_FIELDS:
            row[f"{_column(field)}_json"] = None if value is None else stringify(value)
        elif field == "titleRegeneration":
            row["title_regeneration_request_id"] = value and value["requestId"]
            row["title_regeneration_started_at"] = value and value["startedAt"]
        else:
            row[_column(field)] = value
    return row
