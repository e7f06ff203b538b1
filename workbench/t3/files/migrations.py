"""The migrations that a file records, against those of the builds that we know.

T3 runs every migration whose number is above the highest that is recorded, and looks at no name.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

MIGRATIONS = "effect_sql_migrations"


class Migration(NamedTuple):
    id: int
    name: str
    adds: Sequence[str] = ()  # `table`, or `table.column` with its definition
    runs_once: bool = False  # it fails if what it adds is there


_KNOWN = json.loads(Path(__file__).with_name("known_migrations.json").read_text(encoding="utf-8"))
MAIN, V2_PREVIEW, FORK = ([Migration(*each) for each in own] for own in _KNOWN.values())
# A branch shares the main line's migrations up to its own first.
LINES = [MAIN[: branch[0].id - 1] + branch for branch in (MAIN, V2_PREVIEW, FORK)]


def line_of(recorded: Mapping[int, str]) -> list[Migration] | None:
    """The first that has all of these, under the same numbers."""
    numbered = (({(each.id, each.name) for each in line}, line) for line in LINES)
    return next((line for known, line in numbered if known >= recorded.items()), None)


def is_present(added: str, columns: Mapping[str, Sequence[str]]) -> bool | None:
    """None for a column whose table is gone, as later builds drop some."""
    table, _, column = added.split()[0].partition(".")
    if not column:
        return table in columns
    return column in columns[table] if table in columns else None
