"""Both distributions, installed as people install them, and used away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pytest

from tests.support import ROOT
from workbench import __version__, write_incident

pytestmark = pytest.mark.skipif("INSTALL" not in os.environ, reason="`make test-install` runs it")

SLIM = "packaging/slim"
SHOP = """
import sqlite3, sys

def list_orders(customers):
    db = sqlite3.connect("shop.sqlite")
    db.executescript("DROP TABLE IF EXISTS orders; CREATE TABLE orders (customer, total)")
    with db:
        db.executemany("INSERT INTO orders VALUES (?, 1)", ([n % 500] for n in range(5000)))
    for customer in range(customers):
        db.execute("SELECT sum(total) FROM orders WHERE customer = ?", [customer]).fetchall()

if __name__ == "__main__":
    list_orders(int(sys.argv[1]))
"""
TEST_ON_OLD_SQLALCHEMY = """
import pytest, sqlalchemy

@pytest.mark.parametrize("queries", [2, 3])
def test_two_statements(costs, queries):
    assert sqlalchemy.__version__.startswith("1.4")
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        with costs.at_most(statements=2):
            for _ in range(queries):
                connection.execute(sqlalchemy.text("SELECT 1")).fetchall()

def test_memory_is_not_skipped(costs):
    with costs.at_most(retained_bytes=1):
        pass
"""


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


@dataclass
class Environment:
    folder: Path

    def install(self, *requirements):
        # pip compiles what it installs, and that counts towards the size.
        uv("pip", "install", "--compile-bytecode", "--python", self.folder, *requirements)

    def run(self, line, status=0):
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            line, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def distributions(self):
        return list(distributions(path=list(map(str, self.folder.glob("lib/*/site-packages")))))


def installed(tmp_path_factory, project, origin):
    folder = tmp_path_factory.mktemp("installed")
    if origin == "wheel":
        uv("build", "--wheel", "--out-dir", folder, ROOT / project)
        (requirement,) = folder.glob("*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}" + (f"#subdirectory={project}" if project else "")
    uv("venv", "--python", sys.executable, folder / "venv")
    environment = Environment(folder / "venv")
    environment.install(requirement)
    yield environment
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def slim(request, tmp_path_factory):
    yield from installed(tmp_path_factory, SLIM, request.param)


@pytest.fixture(scope="module", params=["wheel", "git"])
def full(request, tmp_path_factory):
    yield from installed(tmp_path_factory, "", request.param)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(SHOP)


def test_slim_is_at_most_25_distributions_and_30_megabytes(slim):
    found = slim.distributions()
    names = {each.name.lower() for each in found}
    assert "projection-workbench-slim" in names and len(names) <= 25
    assert not names & {"sqlalchemy", "numpy", "jupyterlab", "ipython"}
    files = [path for path in slim.folder.glob("lib/**/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 30e6


def test_slim_records_tunes_compares_and_checks(slim):
    slim.run("workbench record --json --keep kept -- python shop.py 100 > few.json")
    slim.run("workbench record --json -- python shop.py 200 > many.json")
    assert "CREATE INDEX" in slim.run("workbench tune kept").stdout
    slim.run("workbench compare few.json few.json")
    budget = '{ study = "record", metric = "statements", ceiling = 150 }'
    Path("budgets.toml").write_text(f"format = 1\nbudget = [{budget}]")
    assert "statements" in slim.run("workbench check many.json --budgets budgets.toml", 1).stdout


def test_slim_says_what_a_change_cost_and_shows_that_again(slim, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for side, more in (("old", ""), ("new", "\nsqlite3.connect('').execute('SELECT 1')")):
        Path(side).mkdir()
        Path(side, "shop.py").write_text(SHOP + more)
    slim.run("workbench diff old new --save diff.json --page diff.html -- python shop.py 9", 1)
    assert "**Failed" in slim.run("workbench report --results diff.json --markdown").stdout


def test_slim_diagnoses_and_shrinks_any_file(slim):
    slim.run("python shop.py 1")
    write_incident("cumulative-tool-output", "state.sqlite")
    findings = json.loads(slim.run("workbench diagnose state.sqlite --json").stdout)["findings"]
    assert findings[0]["cause"] == "cumulative-tool-output"
    assert "orders" in slim.run("workbench diagnose shop.sqlite --tables").stdout
    for name in ("shop", "state"):
        slim.run(f"workbench shrink {name}.sqlite --into small-{name}.sqlite")
        assert Path(f"small-{name}.sqlite").exists()


@pytest.mark.parametrize("line", ["report", "lab", "run delta-cost", "check"])
def test_slim_says_what_to_install_for_the_rest(slim, line):
    refusal = slim.run(f"workbench {line}", 2).stderr
    assert "the full package" in refusal and "Traceback" not in refusal


@pytest.mark.parametrize("call", ["plot('statements')", "to_frame()"])
def test_slim_says_what_to_install_for_a_chart_or_a_frame(slim, call):
    code = f"import workbench; workbench.record('python shop.py 1').{call}"
    assert "the full package" in slim.run(f'python -c "{code}"', 1).stderr


def test_slims_fixture_works_beside_sqlalchemy_1_4(tmp_path_factory):
    for slim in installed(tmp_path_factory, SLIM, "wheel"):
        slim.install("pytest", "sqlalchemy<2")
        Path("test_old.py").write_text(TEST_ON_OLD_SQLALCHEMY)
        said = slim.run("pytest", 1).stdout
        assert "2 failed, 1 passed" in said and "a limit on memory needs memray" in said


def test_the_full_package_has_its_data_and_none_of_our_test_subjects(full):
    names = {each.name.lower() for each in full.distributions()}
    assert not names & {"django", "langgraph", "playwright", "distributed"}
    assert full.run("workbench --version").stdout.strip() == __version__
    assert "delta-cost" in full.run("workbench list").stdout
    full.run("workbench report delivery")
    assert "<svg" in Path("report/index.html").read_text(encoding="utf-8")
