"""`diff`, on small repositories."""

import json
import shutil
import sysconfig
from pathlib import Path

import pytest

from tests.revisions.conftest import PYTEST
from tests.support import needs_node
from workbench import diff

MAIN = "--", "python", "main.py"


def test_a_query_for_each_row_is_found_at_its_test_and_its_new_line(shop):
    shop.add_a_query_for_each_order()
    found = shop.diff("main", "--", *PYTEST, status=1)
    change = next(each for each in found["changes"] if each["metric"] == "statements")
    assert change == {
        "direction": "regression",
        "study": "tests",
        "params": {"test": "test_shop.py::test_list"},
        "metric": "statements",
        "before": 1,
        "after": 51,
        "cause": "SELECT name FROM customers WHERE id = ?",
        "caller": "shop.py:11",
        "stack": ["db.py:9", "shop.py:5", "shop.py:11", "test_shop.py:10"],
        "accepted": False,
        "unit": "count",
        "text": "1 → 51, +50 (+5,000.0%)",
        "cause_moved": "+50",
    }
    assert {each["params"]["test"] for each in found["changes"]} == {"test_shop.py::test_list"}
    assert (found["passed"], found["reach"]) == (
        False,
        {"changed_lines": 2, "ran": 2, "not_run": []},
    )


def test_unchanged_code_and_a_change_to_docs_pass_and_the_repository_is_untouched(shop):
    shop.write("README.md", "Words.")
    shop.edit("shop.py", "import db", "# Every line below has moved.\n\nimport db")
    files = {path: path.stat().st_mtime_ns for path in shop.folder.rglob("*")}
    finished = shop.cli("diff", "main", "--", *PYTEST)
    assert finished.status == 0 and finished.out.startswith("Passed: no change in cost")
    assert files == {path: path.stat().st_mtime_ns for path in shop.folder.rglob("*")}


def test_a_change_that_never_ran_is_no_pass(shop):
    shop.edit("shop.py", "    return 0", "    total = 0\n\n    # Nothing yet.\n    return total")
    found = shop.diff("main", *MAIN)
    assert (found["verdict"], found["passed"]) == ("not exercised", False)
    assert found["reach"]["not_run"] == [{"file": "shop.py", "lines": [14, 17]}]
    finished = shop.cli("diff", "main", "--must-exercise", *MAIN)
    assert finished.status == 1 and "Passed" not in finished.out and "scenario" in finished.out


def test_new_and_deleted_tests_are_reported_and_are_no_regression(shop):
    shop.edit(
        "test_shop.py", "test_customer():\n    shop.customer(1)", "test_x():\n    shop.refund()"
    )
    shop.write(
        "test_more.py", "import shop\n\ndef test_many():\n    [*map(shop.customer, range(99))]"
    )
    found = shop.diff("main", "--", *PYTEST)
    assert found["passed"] and found["changes"] == []
    assert "2 new tests" in found["remarks"][0] and "test_customer" in found["remarks"][1]


def test_set_up_has_rows_apart_from_the_body(shop):
    shop.edit(
        "test_shop.py",
        '    db.execute("SELECT count',
        '    shop.customer(2)\n    db.execute("SELECT count',
    )
    changes = shop.diff("main", "--", *PYTEST, status=1)["changes"]
    assert {each["params"].get("phase") for each in changes} == {"setup"}


def test_a_cost_that_moves_to_whichever_test_is_first_is_no_change(shop):
    shop.edit("shop.py", "def customer", "@__import__('functools').cache\ndef customer")
    first, second = (f"def test_{name}():\n    shop.customer(1)\n" for name in "ab")
    shop.write("test_shop.py", f"import shop\n{first}{second}")
    shop.commit()
    shop.write("test_shop.py", f"import shop\n{second}{first}")
    assert shop.diff("main", "--", *PYTEST)["changes"] == []


@pytest.mark.slow
def test_tests_have_their_rows_under_xdist_and_under_unittest(shop):
    case = "    def setUp(self):\n        shop.customer(1)\n"
    case += "    def test_it(self):\n        shop.list_orders()"
    shop.write("test_case.py", f"import unittest, shop\nclass Orders(unittest.TestCase):\n{case}")
    shop.commit()
    shop.add_a_query_for_each_order()
    for command, name in {
        (*PYTEST, "-p", "xdist", "-n", "2"): "test_case.py::Orders::test_it",
        ("python", "-m", "unittest", "test_case"): "test_case.Orders.test_it",
    }.items():
        changes = shop.diff("main", "--", *command, status=1)["changes"]
        counted = [
            (c["params"], c["before"], c["after"]) for c in changes if c["metric"] == "statements"
        ]
        assert ({"test": name}, 1, 51) in counted


PYTHON = """import sys

def same(a, b):
    return a == b

seen = []
for n in range(int(sys.argv[1])):
    seen.append(same(n, 0))
"""
NODE = """const seen = [];
function add(n) {
  seen.push(n);
}
function unused() {
  return 1;
}
for (let n = 0; n < process.argv[2]; n++) add(n);
"""


@pytest.mark.parametrize(
    ("program", "name", "text", "old", "new", "line"),
    [
        (
            "python",
            "a.py",
            PYTHON,
            "seen.append(same(n, 0))",
            "seen.append(same(n, 0))\n    seen.sort(key=lambda x: x)",
            9,
        ),
        ("node", "a.mjs", NODE, "seen.push(n);", "seen.push(n);\n  seen.sort((a, b) => a - b);", 4),
    ],
    ids=["python", "node"],
)
def test_work_with_no_sql_is_found_at_its_line_with_its_growth(
    project, program, name, text, old, new, line
):
    if program == "node":
        needs_node()
    project.write(name, text)
    project.commit()
    project.edit(name, old, new)
    found = diff("main", command=f"{program} {name} {{n}}", set={"n": [20, 80, 320]})
    worst = json.loads(found.to_json())["changes"][0]
    assert (worst["metric"], worst["cause"], worst["caller"]) == ("calls", *[f"{name}:{line}"] * 2)
    assert not found and "was linear, now quadratic" in repr(found)
    assert (found.reach.changed_lines, found.reach.ran) == (1, 1)


def test_node_lines_that_did_not_run_are_listed(project):
    needs_node()
    project.write("a.mjs", NODE)
    project.commit()
    project.edit("a.mjs", "return 1;", "// Two now.\n  return 2;")
    project.edit("a.mjs", "for (", "const later = (n) => n;\nfor (")
    found = project.diff("main", "--", "node", "a.mjs", "5")
    assert found["reach"]["not_run"] == [{"file": "a.mjs", "lines": [7, 9]}] and not found["passed"]


def test_a_librarys_work_is_blamed_on_the_only_edit_that_ran(project):
    project.write("a.py", "import yaml\nfor n in range(200):\n    yaml.dump([n])\n")
    project.commit()
    project.edit("a.py", "[n])\n", "[n])\n    yaml.dump([n])\n")
    (change,) = project.diff("main", "--", "python", "a.py", status=1)["changes"]
    assert (change["metric"], change["caller"]) == ("dependency_calls", "a.py:4")


def test_a_deep_copy_is_counted_and_a_bare_one_is_named_as_uncounted(project):
    project.write("a.py", "import copy\nseen = []\nfor n in range(99):\n    seen.append(n)\n")
    project.commit()
    project.edit("a.py", "seen.append(n)", "seen = [*seen, n]")
    assert "at a.py:4." in project.diff("main", "--", "python", "a.py")["remarks"][0]
    project.edit("a.py", "[*seen, n]", "copy.deepcopy(seen) + [n]")
    (change,) = project.diff("main", "--", "python", "a.py", status=1)["changes"]
    assert (change["cause"], change["caller"]) == ("copy.py", "a.py:4")


def test_a_new_index_is_a_gain_with_its_plan_and_making_it_is_no_loss(shop):
    shop.write("main.py", "import db\ndb.execute('SELECT * FROM orders WHERE id = 3')")
    shop.edit("db.py", "connection.executemany", "# Here.\nconnection.executemany")
    shop.edit("main.py", "\ndb.", "\nfor _ in range(99): db.")
    shop.commit()
    shop.edit("db.py", "# Here.", "connection.execute('CREATE INDEX by_id ON orders (id)')")
    changes = shop.diff("main", "--accept", "pages_touched", *MAIN)["changes"]
    (steps,) = (each for each in changes if each["metric"] == "vm_steps")
    assert "was SCAN orders, and is SEARCH orders USING INDEX by_id" in steps["text"]


def test_an_orms_look_at_the_catalogue_before_it_makes_an_index_is_no_loss(shop):
    look = "db.execute('SELECT name FROM sqlite_master')\n"
    shop.write("main.py", f"import db\n{look}db.execute('SELECT 1')\n")
    shop.commit()
    shop.edit("main.py", look, f"{look}{look}db.execute('CREATE TABLE more (id)')\n")
    changes = shop.diff("main", "--accept", "calls", *MAIN)["changes"]
    assert [each for each in changes if each["metric"] != "calls"] == []


def test_an_install_leaves_the_users_environment_alone(shop):
    site = "import sysconfig; print(sysconfig.get_path('purelib'))"
    shop.write("main.py", "import shop, pytest, added_by_the_install")
    shop.commit()
    install = f'touch "$(python -c "{site}")/added_by_the_install.py"'
    assert shop.diff("main", "--install", install, *MAIN)["passed"]
    assert shop.diff("main", "--install", install, "--", "pytest", "-q", "main.py", "test_shop.py")
    assert not Path(sysconfig.get_path("purelib"), "added_by_the_install.py").exists()


def test_lines_that_only_a_new_test_ran_are_not_said_to_pass(shop):
    shop.edit("shop.py", "    return 0", "    return 1")
    shop.write("test_more.py", "import shop\n\ndef test_refund():\n    shop.refund()")
    summary = shop.diff("main", "--", *PYTEST)["summary"]
    assert summary.startswith("No dearer") and "1 of them only in new tests" in summary


def test_a_moved_test_is_still_compared_and_can_be_accepted_alone(shop):
    shop.git("mv", "test_shop.py", "test_orders.py")
    shop.add_a_query_for_each_order()
    found = shop.diff("main", "--accept", "test_orders.py::test_list", "--", *PYTEST)
    assert found["changes"] and all(each["accepted"] for each in found["changes"])


def test_a_migration_may_add_to_the_set_up(shop):
    shop.edit("db.py", "(id, name)", "(id, name); CREATE TABLE log (a); INSERT INTO log VALUES (1)")
    assert "schema changed" in shop.diff("main", "--", *PYTEST)["remarks"][0]


def test_a_new_test_is_no_regression_under_an_unknown_runner(shop):
    shop.write("run.py", "import glob, runpy\n[*map(runpy.run_path, glob.glob('tests/*.py'))]")
    shop.write("tests/a.py", "import shop\nshop.list_orders()")
    shop.commit()
    shop.write("tests/b.py", "import shop\nshop.customer(1)")
    assert shop.diff("main", "--", "python", "run.py")["changes"] == []
    shop.add_a_query_for_each_order()
    assert shop.diff("main", "--", "python", "run.py", status=1)["changes"]


def test_a_removal_between_blank_lines_is_a_changed_line(shop):
    shop.edit("shop.py", "    return orders", "\n    len(orders)\n\n    return orders")
    shop.commit()
    shop.edit("shop.py", "    len(orders)\n", "")
    assert shop.diff("main", *MAIN)["reach"] == {"changed_lines": 1, "ran": 1, "not_run": []}


def test_its_json_shows_again_as_it_first_did_and_a_strangers_text_stays_text(shop):
    shop.add_a_query_for_each_order()
    first = shop.cli("diff", "main", "--markdown", "--save", "diff.json", *MAIN).out
    assert shop.cli("report", "--results", "diff.json", "--markdown").out == first
    shop.edit("diff.json", '"text": "', '"text": "<img src=x> @all ')
    assert shop.cli("report", "--results", "diff.json").status == 0
    assert "&lt;img src=x&gt; @all" in Path("report/index.html").read_text(encoding="utf-8")
    shop.edit("diff.json", '"accepted": false', '"accepted": 1')
    assert "changes[0].accepted" in shop.cli("report", "--results", "diff.json").refusal()


def test_one_metric_of_one_study_can_be_accepted(shop):
    shop.edit("shop.py", "SELECT id, customer", "SELECT id, id, customer")
    shop.diff("main", "--accept", "record:bytes_read", *MAIN, status=1)
    shop.write(
        "workbench.toml",
        '[diff]\ncommand = "python main.py"\naccept = ["record:bytes_read", "vm_steps"]',
    )
    found = shop.diff("main")
    assert found["passed"] and [each["accepted"] for each in found["changes"]] == [True, True]
    assert "record:statements" in shop.cli("diff", "main", "--accept", "record:rows").refusal()


def test_a_base_is_reused_until_its_commit_the_command_or_the_environment_changes(
    shop, tmp_path, monkeypatch
):
    runs = tmp_path / "runs"
    shop.write("main.py", f"import shop\nopen({str(runs)!r}, 'a').write('.')")
    shop.commit()

    def sides_run(*more):
        runs.write_text("")
        shop.diff("main", *MAIN, *more)
        return len(runs.read_text())

    assert [sides_run(), sides_run(), sides_run("-x")] == [2, 1, 2]
    monkeypatch.setenv("SHOP_MODE", "test")
    assert [sides_run(), sides_run()] == [2, 1]
    shop.commit()
    assert sides_run() == 2


def test_each_side_runs_its_own_code_despite_an_editable_install(shop, monkeypatch):
    for name in ("db.py", "shop.py"):
        shop.write(f"src/{name}", Path(name).read_text())
        Path(name).unlink()
    shop.commit()
    shop.edit("src/shop.py", "    return orders", "    customer(1)\n    return orders")
    monkeypatch.setenv("PYTHONPATH", str(shop.folder / "src"))
    assert shop.diff("main", *MAIN, status=1)["changes"][0]["caller"] == "src/shop.py:10"
    shop.write(
        "main.py", f"import sys\nsys.path.insert(0, {str(shop.folder / 'src')!r})\nimport shop"
    )
    shop.commit()
    assert "and not its own src/" in shop.cli("diff", "main", *MAIN).refusal()


def test_an_installed_copy_of_the_project_is_refused(shop, tmp_path, monkeypatch):
    shutil.copytree(shop.folder, packages := tmp_path / "site-packages")
    shop.write("bin/run.py", "import shop\nshop.list_orders()")
    shop.add_a_query_for_each_order()
    monkeypatch.setenv("PYTHONPATH", str(packages))
    assert "ran the installed" in shop.cli("diff", "main", "--", "python", "bin/run.py").refusal()


def test_ready_folders_need_no_repository_and_a_page_is_written(shop, tmp_path, monkeypatch):
    for name in ("before", "after"):
        shutil.copytree(shop.folder, tmp_path / name, ignore=shutil.ignore_patterns(".git"))
        shop.add_a_query_for_each_order()
    monkeypatch.chdir(tmp_path)
    finished = shop.cli("diff", "after", "before", "--markdown", "--page", "diff.html", *MAIN)
    assert finished.status == 0 and "1 improvement" in finished.out.replace("\\", "")
    assert "FROM customers" in Path("diff.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("mian", *MAIN), 2, "mian: no such revision or folder"),
        (
            ("main", "--install", "exit 3", *MAIN),
            2,
            "main: the install command exited with status 3",
        ),
        (("main", *MAIN), 1, "the working tree: the command exited with status 4"),
        (("main",), 2, "not a T3 checkout"),
    ],
)
def test_what_cannot_be_measured_gets_one_message_and_no_pass(shop, words, status, message):
    shop.write("main.py", "import shop\nraise SystemExit(4)")
    finished = shop.cli("diff", *words)
    assert (finished.status, finished.out, finished.err.count("\n")) == (status, "", 1)
    assert message in finished.err


@pytest.mark.slow
def test_without_a_command_the_scenarios_are_played(project, checkout):
    shutil.copytree(checkout(), project.folder, dirs_exist_ok=True, symlinks=True)
    project.write(".gitignore", "node_modules\n")
    project.commit()
    store, words = "apps/server/src/store.mjs", ("main", "--set", "activities=4,40")
    project.edit(
        store,
        "      if (this.faults.rescans)",
        "      this.activities(threadId);\n      if (this.faults.rescans)",
    )
    found = project.diff(*words, "--scenario", "server-delta", status=1)
    assert "projection_thread_activities" in found["changes"][0]["cause"]
    assert found["reach"] == {"changed_lines": 1, "ran": 1, "not_run": []}
    assert project.diff(*words, "--scenario", "server-open")["verdict"] == "not exercised"
