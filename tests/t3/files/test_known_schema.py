"""`known_schema.json` is what the model declares. Run this module to write it again."""

import json

from workbench.base.files import scratch_directory
from workbench.sqlite.schema import read_schema
from workbench.t3.diagnosis.events import is_required
from workbench.t3.files import known_schema, lines
from workbench.t3.measuring.readings import KNOWN_KEYS
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.transport.shapes import fields
from workbench.t3.pipeline.v1 import tables as v1
from workbench.t3.pipeline.v1.projection import ROUTED
from workbench.t3.pipeline.v2 import events
from workbench.t3.pipeline.v2 import tables as v2
from workbench.t3.pipeline.v2.writer import Store


def declared_by_the_model():
    with scratch_directory() as scratch, Store(scratch / "new.sqlite") as store:
        schema = read_schema(store.db.driver)
    texts = {each.name: " ".join(each.sql.split()) for each in schema.entries}
    return {
        "columns": {name: " ".join(each) for name, each in schema.stored_columns.items()},
        "required_columns": {
            name: " ".join(c.name for c in table.columns if c.is_not_null and c.default is None)
            for name, table in schema.tables.items()
        },
        "indexes": {
            name: " ".join([index.table, *index.columns])
            for name, index in sorted(schema.indexes.items(), key=lambda e: (e[1].table, e[0]))
            if not index.is_partial
        },
        "partial_indexes": [name for name, index in schema.indexes.items() if index.is_partial],
        "log": [texts[each.name] for each in (log.events, *log.INDEXES[:2])],
        "v1_tables": [table.name for table in v1.TABLES],
        "handlers": {name: " ".join(each) for name, each in ROUTED.projectors.items()},
        "entities": {
            entity.name: {
                "key": entity.key,
                "sticky": entity.sticky,
                "required": " ".join(
                    k for k, hint in entity.fields.items() if is_required(k, hint)
                ),
                "types": " ".join(name for name, each in events.CARRIES.items() if each is entity),
            }
            for entity in v2.ENTITIES
        },
        "other_v2_types": sorted(events.TYPES - events.CARRIES.keys()),
        "json_keys": " ".join(sorted(KNOWN_KEYS)),
    }


def test_the_file_is_what_the_model_declares():
    written = json.loads(known_schema.FILE.read_text(encoding="utf-8"))
    assert written == declared_by_the_model(), f"run `python -m {__name__}`"


def test_what_is_written_by_hand_agrees_with_the_model():
    known = known_schema
    assert (known.GENERATION, known.PAGE_ROWS, known.IS_V2) == (
        log.GENERATION,
        log.PAGE_ROWS,
        v2.IS_V2,
    )
    assert (known.ATTACHED, known.DETACHED) == (events.ATTACHED, events.DETACHED)
    assert {*known.READ_TABLES["v2"]} == {each.name for each in (*v2.READ_TABLES, v2.progress)}
    assert fields(lines.V2Envelope) == fields(events.Envelope)


if __name__ == "__main__":
    text = json.dumps(declared_by_the_model(), indent=2)
    known_schema.FILE.write_text(f"{text}\n", encoding="utf-8")
