"""Each notebook runs in a fresh kernel at three sizes, two and one, and each cell runs twice."""

import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = {
    path.stem: path for path in sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))
}
# Small settings for each notebook. A list is cut to two sizes and to one in later passes.
SETTINGS = {
    "00-tour": {"SIZES": [4, 20, 60]},
    "01-delta-cost": {"ACTIVITIES": [60, 4, 20], "MESSAGE_BYTES": [1000, 25_000, 100_000]},
    "02-snapshot-size": {"TURNS": [1, 2, 3], "MISSED": [1, 8, 32]},
    "03-retained-memory": {
        "THREADS": [1, 2, 3],
        "TIMELINE": "scripted",
        "UPTIME_THREADS": [2, 4, 8],
    },
    "branch": {"SIZES": [20, 40, 80]},
    "database": {},
    "explorer": {"STUDY": "streamed-answer"},
    "old-install": {"THREADS": [1, 4, 12]},
    "program": {"SIZES": [250, 1000, 4000]},
    "real-server": {},
    "your-own-design": {"ACTIVITIES": [4, 20, 60], "ROWS": [20, 200, 2000]},
}
# What each one's prose claims, as its computed sentences put it when there are three sizes.
CLAIMS = {
    "00-tour": [
        *("rescan: grows linearly", "routed: stays flat", "dead-threads", "after: stays flat"),
    ],
    "01-delta-cost": [
        *("rescan: grows linearly", "routed: stays flat", "routed: grows linearly"),
        *("lean: stays flat", "times as much for streaming"),
    ],
    "02-snapshot-size": [
        *("raw: grows linearly", "stripped: grows linearly", "times as much for snapshot"),
        "T3 allows 15,500",
    ],
    "03-retained-memory": [
        *("slim: grows linearly", "times as much for full", "data.output", "slim agree on"),
        "500 × other activity",
    ],
    "branch": ["now quadratic", "orders.sort(", "Put repeat customers first"],
    "database": ["dead-threads (high)", "60 threads", "The rows are identical"],
    "explorer": ["streamed-answer"],
    "old-install": [
        *("unfinished threads", "t3: stays flat", "t3: grows linearly", "naive: grows linearly"),
        "times as much for naive",
    ],
    "program": [
        *("CREATE INDEX tickets_agent_opened_idx", "A cursor in place of OFFSET"),
        *("BEGIN IMMEDIATE", ". missing-index", "Findings now: commit-per-row, offset-paging."),
    ],
    "real-server": ["after: stays flat", "after: grows linearly", "was flat, now linear"],
    "your-own-design": [
        *("was flat, now linear", "REPLACE INTO error_counts", "Passed."),
        *("differs from routed in threads", "agree on: the page", "keyset: stays"),
    ],
}
# These run programs, which cannot be measured once and reused, so they leave out the pass at two.
RUN_PROGRAMS = {"branch", "program"}
# Later passes repeat the first one's points, so each is measured once. Charts are built, but not
# turned into pixels, and the memory probe need not walk the libraries to collect garbage.
THRIFT = """
import gc, pandas, workbench
from workbench.experiment.catalog import find_study
from workbench.notebook.explorer import MeasuredPoints

def _sweep(study, _sweep=workbench.sweep, _points=MeasuredPoints(), **settings):
    return _sweep(_points.reusing(find_study(study)), **settings)

workbench.sweep = _sweep
%config InlineBackend.figure_formats = set()
gc.freeze()
"""


def read(name):
    return nbformat.read(NOTEBOOKS[name], as_version=4)


def code(name):
    return [cell for cell in read(name).cells if cell.cell_type == "code"]


def outputs(cells):
    return [output for cell in cells for output in cell.outputs]


def charts(cells):
    return said(cells).count("<Figure size")


def plots(name):
    return sum(cell.source.count(".plot(") for cell in code(name))


def said(cells):
    return "\n".join(each.get("data", {}).get("text/plain", "") for each in outputs(cells))


def one_pass(name, settings, times=1):
    parameters, *others = code(name)
    assert parameters.metadata.tags == ["parameters"]
    assert all(f"{key} = " in parameters.source for key in settings)
    sources = [parameters.source, *(f"{key} = {value!r}" for key, value in settings.items())]
    sources += [cell.source for cell in others for _ in range(times)]
    return [nbformat.v4.new_code_cell(source) for source in sources]


def run(folder, *passes):
    """Any error in a cell is raised. The cells are left holding their outputs."""
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [nbformat.v4.new_code_cell(THRIFT), *(c for each in passes for c in each)]
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_at_any_number_of_sizes_and_claims_only_what_they_show(name, tmp_path):
    def cut(count):
        return {k: v[:count] if isinstance(v, list) else v for k, v in SETTINGS[name].items()}

    has_sizes = cut(1) != cut(3)
    three = one_pass(name, cut(3)) if has_sizes else []
    two = one_pass(name, cut(2)) if has_sizes and name not in RUN_PROGRAMS else []
    one_twice = one_pass(name, cut(1), times=2)
    run(tmp_path, three, two, one_twice)
    assert charts(one_twice) == 2 * plots(name)
    assert [charts(each) for each in (three, two) if each and charts(each) != plots(name)] == []
    assert [claim for claim in CLAIMS[name] if claim not in said(three or one_twice)] == []
    assert not re.search("failed: |not measured here|Not tried", said(three + two + one_twice))
    if two:
        assert "Two sizes cannot" in said(two) and "One size cannot" in said(one_twice)


@pytest.mark.slow
def test_one_setting_puts_a_users_own_database_or_command_in_the_examples_place(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.sqlite")) as db:
        db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (zeroblob(2e6)); DELETE FROM t")
    program = [sys.executable, "-c", "import sqlite3; sqlite3.connect('').execute('SELECT 1 mine')"]
    tour = one_pass("00-tour", {"DATABASE": "app.sqlite", "PROGRAM": program, "SIZES": 4})
    diagnosis = one_pass("database", {"SOURCE": "app.sqlite"})
    tuning = one_pass("program", {"COMMAND": program}, times=2)
    run(tmp_path, tuning, tour, diagnosis)
    assert "? mine" in said(tuning) and "tickets" not in said(tuning) and charts(tuning) == 2
    assert "free-pages" in said(tour) and "? mine" in said(tour)
    assert "free-pages" in said(diagnosis) and "Not tried" in said(diagnosis)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_saved_notebook_asks_a_question_and_shows_its_charts(name):
    opening = read(name).cells[0].source
    question = opening.partition("\n")[0].removeprefix("# ")
    pictures = sum("image/png" in each.get("data", ()) for each in outputs(code(name)))
    assert question.endswith("?") and pictures == plots(name)
    assert NOTEBOOKS[name].stat().st_size < 250_000
    assert "jupyter.widget" not in NOTEBOOKS[name].read_text(encoding="utf-8")
    assert not [each for each in outputs(code(name)) if each.get("name") == "stderr"]
    if name != "00-tour":
        index = read("00-tour").cells[-1].source.replace("**", "")
        assert f"]({name}.ipynb) | {question} |" in index


def test_links_between_notebooks_lead_somewhere():
    prose = "".join(cell.source for name in NOTEBOOKS for cell in read(name).cells)
    assert set(re.findall(r"\]\(([\w-]+)\.ipynb\)", prose)) == NOTEBOOKS.keys() - {"00-tour"}
