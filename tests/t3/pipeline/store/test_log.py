from dataclasses import replace

import pytest

from workbench import Scribe, record_sql, scratch_pipeline
from workbench.t3.pipeline.store import log


@pytest.fixture
def db():
    with scratch_pipeline() as pipeline:
        yield pipeline.db


def stored(db, column):
    return db.connection.scalars(log.events.select().with_only_columns(log.events.c[column])).all()


def test_events_come_back_as_they_went_in(db, scribe):
    event = scribe.delta("m", "half an emoji: \ud83d")
    assert log.append(db, event) == 1
    assert list(log.read(db)) == [replace(event, sequence=1)]


def test_each_stream_counts_its_own_versions(db):
    first, second = Scribe("a"), Scribe("b")
    for scribe in (first, second, first):
        log.append(db, scribe.created())
    assert sorted(stored(db, "stream_version")) == [0, 0, 1]


@pytest.mark.parametrize(
    ("command_id", "metadata", "actor"),
    [
        ("provider:1", {}, "provider"),
        ("server:1", {"adapterKey": "k"}, "server"),
        ("1", {"providerTurnId": "t"}, "provider"),
        (None, {}, "server"),
        ("provider", {}, "client"),
    ],
)
def test_the_actor_follows_from_the_command_id_then_the_metadata(
    db, scribe, command_id, metadata, actor
):
    log.append(db, replace(scribe.created(), command_id=command_id, metadata=metadata))
    assert stored(db, "actor_kind") == [actor]


def test_a_page_ends_early_when_its_events_are_large(db, scribe, monkeypatch):
    monkeypatch.setattr(log, "PAGE_BYTES", 2500)
    for _ in range(7):
        log.append(db, scribe.delta("m", "x" * 1000))
    with record_sql(db.engine) as trace:
        assert len(list(log.read(db))) == 7
    assert [call.rows_read for call in trace.calls] == [3, 3, 1, 0]
