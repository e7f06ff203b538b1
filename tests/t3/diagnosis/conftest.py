import shutil
import sqlite3
from contextlib import closing

import pytest

from workbench import workload
from workbench.t3.measuring.histories import build_history, build_v2


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    work = workload("light", threads=5, turns=2, activity_payload_bytes=1500)
    build_history(folder / "v1.sqlite", work.events())
    build_v2(folder / "v2.sqlite", work.events("v2"))
    return folder


@pytest.fixture
def database(originals, tmp_path):
    """A healthy database, after some SQL."""

    def make(script="", generation="v1"):
        path = shutil.copyfile(originals / f"{generation}.sqlite", tmp_path / "état 1.sqlite")
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
        return path

    return make
