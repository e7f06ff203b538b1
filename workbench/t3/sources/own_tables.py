"""A database's own projection tables: whether they can answer, and how far they have got."""

from sqlalchemy import Table

from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v1 import tables
from workbench.t3.pipeline.v1.projection import cursors
from workbench.t3.pipeline.v2.store.schema import READ_TABLES, progress
from workbench.t3.pipeline.v2.store.sequences import high_water
from workbench.t3.pipeline.v2.upkeep.verify import projected_through
from workbench.t3.sources.database import T3Database

TABLES = {"v1": tables.TABLES, "v2": (*READ_TABLES, progress), "projects": (tables.projects,)}


def is_whole(database: T3Database, part: str) -> bool:
    """Whether that part's tables can be read where they are."""
    return all(_lacking(database, table) == [] for table in TABLES[part])


def can_be_copied(database: T3Database, part: str) -> bool:
    """An older schema lacks some columns, which then stay null or take their defaults."""
    return all(
        table.name in database.columns
        and all(
            table.c[name].nullable or table.c[name].server_default is not None
            for name in _lacking(database, table)
        )
        for table in TABLES[part]
    )


def _lacking(database: T3Database, table: Table) -> list[str]:
    return [name for name in table.c.keys() if name not in database.columns.get(table.name, ())]  # noqa: SIM118


def v1_is_current(database: T3Database) -> bool:
    """Whether the file's own tables can answer: all there, and caught up with its log."""
    return is_whole(database, "v1") and database.steadily(
        lambda db: max(1, log.v1_head(db)) <= cursors.lowest(db)
    )


def v2_is_current(database: T3Database) -> bool:
    return (
        is_whole(database, "v2")
        and tables.projects.name in database.columns
        and database.steadily(lambda db: max(1, high_water(db)) <= projected_through(db)[1])
    )
