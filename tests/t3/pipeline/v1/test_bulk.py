import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from workbench import workload
from workbench.t3.pipeline.store import log
from workbench.t3.pipeline.v1.pipeline import Pipeline, build_history
from workbench.t3.pipeline.v1.projection import CursorError
from workbench.t3.pipeline.v2.writer import Store


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA page_count")]


@pytest.mark.parametrize("step", [0, 1, 3], ids=["unnumbered", "numbered", "with gaps"])
def test_a_history_built_in_bulk_is_the_one_built_live(tmp_path, small_events, step):
    events = [replace(each, sequence=n * step) for n, each in enumerate(small_events, start=1)]
    build_history(tmp_path / "bulk", events)
    with Pipeline(tmp_path / "live") as pipeline:
        pipeline.load(events)
    assert contents(tmp_path / "bulk") == contents(tmp_path / "live")


def test_a_history_out_of_order_is_refused(tmp_path, scribe):
    events = [replace(scribe.created(), sequence=5), replace(scribe.prompt("m"), sequence=2)]
    with pytest.raises(CursorError, match="cannot project event 2"):
        build_history(tmp_path / "db", events)


def test_a_log_appended_in_bulk_is_the_one_appended_singly(tmp_path):
    events = list(workload(threads=2, turns=1).events("v2"))
    with Store(tmp_path / "bulk") as bulk, Store(tmp_path / "single") as single:
        log.append_all(bulk.db, events)
        for event in events:
            log.append(single.db, event)
    assert contents(tmp_path / "bulk") == contents(tmp_path / "single")
