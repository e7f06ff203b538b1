"""`diff` finds a small regression in the suite of the site that `wagtail start` makes."""

import os
import shutil

import pytest

from tests.outside.test_projects import OUTSIDE, PYTHON
from tests.revisions.conftest import project  # noqa: F401

pytestmark = pytest.mark.skipif(
    "OUTSIDE" not in os.environ, reason="needs other projects, which `make test-outside` installs"
)

SEARCH = """from home.tests import HomePage, Page, WagtailPageTestCase


class SearchTests(WagtailPageTestCase):
    def setUp(self):
        with self.captureOnCommitCallbacks(execute=True):
            for number in range(5):
                Page.get_first_root_node().add_child(instance=HomePage(title=f"Rye {number}"))

    def test_search(self):
        self.assertContains(self.client.get("/search/?query=rye"), "Rye 4")
"""
FOR_EACH_ROW = "    for each in search_results:\n        each.parent = each.get_parent()\n"


def test_a_query_for_each_row_names_its_test_and_its_line(project):  # noqa: F811
    shutil.copytree(OUTSIDE / "shop", project.folder, dirs_exist_ok=True)
    project.write("search/tests.py", SEARCH)
    project.commit()
    project.edit("search/views.py", "    return Templ", f"{FOR_EACH_ROW}    return Templ")
    lines = (project.folder / "search/views.py").read_text(encoding="utf-8").splitlines()
    line = 1 + lines.index(FOR_EACH_ROW.splitlines()[1])

    found = project.diff("main", "--", PYTHON, "manage.py", "test", status=1)
    (change,) = (each for each in found["changes"] if each["metric"] == "statements")
    assert (change["after"] - change["before"], change["caller"]) == (5, f"search/views.py:{line}")
    tests = [each["params"] for each in found["changes"]]
    assert tests == [{"test": "search.tests.SearchTests.test_search"}] * len(tests)
    assert found["reach"] == {"changed_lines": 2, "ran": 2, "not_run": []}
