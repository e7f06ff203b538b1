import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

DB = """import sqlite3

connection = sqlite3.connect(":memory:")
connection.executescript("CREATE TABLE orders (id, customer); CREATE TABLE customers (id, name)")
connection.executemany("INSERT INTO orders VALUES (?, ?)", [(n, n) for n in range(50)])


def execute(sql, *values):
    return connection.execute(sql, values).fetchall()
"""
SHOP = """import db


def customer(id):
    return db.execute("SELECT name FROM customers WHERE id = ?", id)


def list_orders():
    orders = db.execute("SELECT id, customer FROM orders")
    return orders


def refund():
    return 0
"""
TESTS = """import pytest, db, shop


@pytest.fixture
def stocked():
    db.execute("SELECT count(*) FROM orders")


def test_list(stocked):
    shop.list_orders()


def test_customer():
    shop.customer(1)
"""
PYTEST = sys.executable, "-m", "pytest", "-q"


class Project:
    """A repository that is the working directory."""

    def __init__(self, folder, cli):
        self.folder, self.cli = folder, cli
        self.git("init", "--initial-branch", "main")

    def git(self, *arguments):
        who = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return subprocess.check_output(
            ["git", *who, *arguments], cwd=self.folder, text=True
        ).strip()

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def commit(self, subject="A change"):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def add_a_query_for_each_order(self):
        loop = "    for _, id in orders:\n        customer(id)\n    return orders"
        self.edit("shop.py", "    return orders", loop)

    def diff(self, *words, status=0):
        finished = self.cli("diff", "--json", *words)
        assert finished.status == status, finished.out + finished.err
        return json.loads(finished.out)


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "my shöp").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return Project(folder, cli)


@pytest.fixture
def shop(project):
    for name, text in {"db.py": DB, "shop.py": SHOP, "test_shop.py": TESTS}.items():
        project.write(name, text)
    project.write("main.py", "import shop\nshop.list_orders()\n")
    project.commit()
    return project
