"""The `projects` projector."""

from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.store.rows import upsert
from workbench.t3.pipeline.v1 import queries, tables
from workbench.t3.pipeline.v1.lifecycle import NEW_PROJECT_FIELDS, PROJECT_CHANGES
from workbench.t3.pipeline.v1.projection.columns import columns

_PUT = upsert(tables.projects)


def create_project(db: Database, event: Event) -> None:
    fields = {name: event.payload.get(name) for name in ("projectId", *NEW_PROJECT_FIELDS)}
    db.run(_PUT, columns(fields))


def change_project(db: Database, event: Event) -> None:
    if row := db.one(queries.PROJECT, {"project_id": event.payload["projectId"]}):
        db.run(_PUT, row | columns(PROJECT_CHANGES[event.type](event.payload)))


HANDLERS = {"project.created": create_project} | dict.fromkeys(PROJECT_CHANGES, change_project)
