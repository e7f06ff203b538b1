import sqlite3

import pytest

from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v2 import sequences
from workbench.t3.pipeline.v2.shell import shell_rows
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import rebuild
from workbench.t3.workloads.render_v2 import answer_update, session


def everything(db):
    rows = shell_rows(db, "1")
    return rows, [thread_projection(db, row["id"]) for row in rows]


def test_each_kind_of_event_takes_t3s_number_of_statements(store, author):
    events = [
        (author.item("runless", "reasoning"), 7),
        (author.update(author.thread(), "thread.pinned"), 3),
        (author.event("checkpoint.rollback-requested", {}), 4),
        (author.run(1, "running"), 5),
        (session(author), 6),
        (author.provider_thread("active"), 7),
        (author.item("item", "reasoning"), 8),
    ]
    for event, statements in events:
        assert traced(store.db, lambda event=event: store.write([event])).statements == statements


def test_a_late_item_sorts_with_its_own_run_and_never_moves(store, author):
    store.write([author.run(1, "completed"), first := author.item("first", "reasoning")])
    store.write([author.run(2, "running"), author.item("second", "reasoning")])
    store.write([author.update(first, id="late"), author.update(first, ordinal=9_000_000)])
    items = thread_projection(store.db, "thread")["turnItems"]
    assert [(item["id"], item["ordinal"]) for item in items] == [
        ("first", 1_000_001),
        ("late", 1_000_002),
        ("second", 2_000_001),
    ]


def test_a_clash_undoes_the_whole_batch(store, author):
    with pytest.raises(sqlite3.IntegrityError):
        store.write([author.run(1, "running"), author.run(1, "running", id="twin")])
    assert thread_projection(store.db, "thread")["runs"] == [] and log.head(store.db) == 2


def test_a_run_keeps_its_delegation_when_an_update_lacks_it(store, author):
    store.write([author.run(1, "running", delegatedCompletion={"delivery": None})])
    store.write([author.run(1, "completed")])
    live = everything(store.db)
    assert live[1][0]["runs"][0]["delegatedCompletion"] == {"delivery": None}
    rebuild(store.db, "")
    assert everything(store.db) == live


def test_an_update_stores_the_whole_text_twice(store, author):
    store.write(answer_update(author, "m", "so far", streaming=True))
    texts = [event.payload.get("text") for event in sequences.read_thread(store.db, "thread", 2)]
    assert texts == [None, "so far", "so far"]
