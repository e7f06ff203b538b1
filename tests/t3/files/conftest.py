import shutil
import sqlite3
from contextlib import closing

import pytest

from workbench import workload
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v2.writer import Store


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    """By generation: a database whose tables are up to date, and its events."""
    small = {"activities_per_turn": 6, "activity_payload_bytes": 200, "deltas_per_message": 3}
    talk = workload("light-streaming", threads=2, turns=2, fork_share=0.5, **small)
    made = {}
    for generation, writer in (("v1", Pipeline), ("v2", Store)):
        path, events = tmp_path_factory.mktemp("t3") / "t3.sqlite", list(talk.events(generation))
        with writer(path) as each:
            each.load(events)
        made[generation] = path, events
    return made


@pytest.fixture
def altered(healthy, tmp_path):
    def alter(generation, sql, name="altered.sqlite"):
        path = shutil.copyfile(healthy[generation][0], tmp_path / name)
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(sql)
        return path

    return alter
