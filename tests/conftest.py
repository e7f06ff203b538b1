import compileall
import gc
import json
import os
import shutil
import signal
import sys
import venv
from dataclasses import dataclass

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from tests.support import ROOT, needs_node, write_log
from workbench import Scribe, workload
from workbench.cli import main

matplotlib.use("Agg")
# Not in a fixture, since those of a wider scope would sweep before it.
os.environ["WORKBENCH_NO_CACHE"] = "1"
# A background job starts with Ctrl-C ignored, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def python_without_symbols(tmp_path_factory):
    """As in uv's builds, its `_sqlite3` is no file in which SQLite's functions could be found."""
    venv.create(home := tmp_path_factory.mktemp("python"), symlinks=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "hide.pth").write_text("import _sqlite3; vars(_sqlite3).pop('__file__', None)\n")
    return str(home / "bin/python")


@dataclass
class Finished:
    status: int
    out: str
    err: str

    def refusal(self):
        """The one line that bad input gets."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        return self.err


@pytest.fixture
def cli(monkeypatch, capsysbinary, tmp_path):
    """Runs `workbench` in this process, from an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["workbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Finished(stopped.value.code, *(each.decode() for each in capsysbinary.readouterr()))

    return run


@pytest.fixture
def scribe():
    return Scribe()


@pytest.fixture(scope="session")
def small_events():
    """Three short threads with a little of everything."""
    often = {"request_share": 0.3, "plan_share": 0.5, "revert_share": 0.3}
    small = {"activities_per_turn": 6, "activity_payload_bytes": 400, "deltas_per_message": 4}
    return list(workload("light-streaming", threads=3, turns=3, **often, **small).events())


@pytest.fixture
def small_log(tmp_path, small_events):
    return write_log(tmp_path / "events.jsonl", small_events)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """Makes a folder that looks like T3's, and holds our small server with some faults."""
    needs_node("ws")

    def make(name="small server é", **faults):
        folder = tmp_path_factory.mktemp("checkout") / name
        source = folder / "apps/server/src"
        shutil.copytree(ROOT / "tests/t3/server/small_server", source)
        (source / "bin.ts").write_text('import "./server.mjs";\n')
        (source / "faults.json").write_text(json.dumps(faults))
        (folder / "package.json").write_text('{"type": "module"}')
        (folder / "node_modules").symlink_to(ROOT / "node_modules")
        return folder

    return make


def pytest_sessionstart():
    # As pip leaves it. Under PYTHONDONTWRITEBYTECODE, every command would compile it all again.
    compileall.compile_dir(ROOT / "workbench", quiet=1)


def pytest_collection_finish():
    # The memory probe collects garbage first, and would walk every imported library each time.
    gc.freeze()
