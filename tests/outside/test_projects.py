"""Other people's programs cannot tell that they are watched, and their SQL is counted right.

Each runs four times: alone, under the independent counter in `counter/`, under `record`, and under
`record --keep`. `make test-outside` installs them, and names their folder in `OUTSIDE`.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import command

pytestmark = pytest.mark.skipif(
    "OUTSIDE" not in os.environ, reason="needs other projects, which `make test-outside` installs"
)

HERE = Path(__file__).parent
OUTSIDE = Path(os.environ.get("OUTSIDE", "")).absolute()
PYTHON = OUTSIDE / "python/bin/python"
HUNG_SECONDS = 240
# The manual's rule: transaction control is no statement. Nor is text that holds only comments, or
# what Django quotes for its debug log.
UNCOUNTED = re.compile(
    r"(?:\s|\ufeff|;|--.*|/\*(?s:.*?)\*/)*+(?:\Z|(?:BEGIN|COMMIT|END|ROLLBACK|SAVEPOINT|RELEASE)\b)"
    r"|SELECT QUOTE\(\?",
    re.I,
)


@dataclass
class Project:
    command: list
    passed: str  # a pattern that shows that its tests ran, so that two crashes cannot agree
    files: str = ""  # a folder in OUTSIDE, of which each run gets a copy to work in
    results: str = ".*"  # the part of a line of output that must repeat


def named(pattern, names):
    return [pattern.format(name) for name in names.split()]


PROJECTS = {
    "wagtail": Project(
        [PYTHON, HERE / "visit_wagtail.py"],
        passed=r"query=bread 200 \['Rye bread 0', 'Rye bread 3', 'Rye bread 6', 'Rye bread 9'\]",
        files="shop",
    ),
    "django": Project(
        [
            *(PYTHON, OUTSIDE / "django/tests/runtests.py", "--parallel=1", "--verbosity=2"),
            *named("{}", "aggregation backends.sqlite basic bulk_create raw_query transactions"),
            *named("{}", "schema model_fields.test_binaryfield model_fields.test_jsonfield"),
        ],
        passed=r"Ran \d{3} tests\n\nOK",
    ),
    "sqlite-utils": Project(
        [
            *(PYTHON, "-m", "pytest", "--verbose", "-p", "no:cacheprovider"),
            *("-k", "not bulk_batch_size"),  # which polls, and so runs more SQL on a slower day
            *named(
                f"{OUTSIDE}/sqlite_utils/tests/test_{{}}.py",
                "atomic attach cli_bulk conversions fts query recreate register_function tracer "
                "transform upsert wal",
            ),
        ],
        passed=r"= \d{3} passed, \d+ deselected =",
    ),
    "pony": Project(
        [
            *(PYTHON, "-m", "unittest", "--verbose"),
            *named(
                "pony.orm.tests.test_{}",
                "array buffer crud crud_raw_sql datetime db_session generator_db_session "
                "inheritance json query raw_sql sqlite_str_functions transaction_lock",
            ),
        ],
        passed=r"Ran \d{3} tests\n\nOK",
    ),
    "aiosqlite": Project(
        [PYTHON, "-m", "unittest", "--verbose", "aiosqlite.tests.smoke"],
        passed=r"Ran \d\d tests\n\nOK",
    ),
    "better-sqlite3-session-store": Project(
        [
            *("node", OUTSIDE / "node_modules/ava/entrypoints/cli.mjs", "--tap", "--serial"),
            # The five that are left out go by the clock, and so may their results or their SQL.
            *("--match=*", "--match=!*expired session*", "--match=!*inactive session*"),
            "--match=!*saves a*",
        ],
        passed=r"# pass 14\n# fail 0",
        files="node_modules/better-sqlite3-session-store",
        results=r"^(?:not )?ok .*",  # the rest is its log of SQL, which holds the time
    ),
}


@dataclass
class Run:
    results: list | None = None
    counts: dict | None = None
    failure: str = ""


def finish(arguments, folder, environment):
    """Gives what a command printed. If it hangs, it is stopped with all its children."""
    environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"} | environment
    with subprocess.Popen(
        arguments, cwd=folder, env=environment, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            printed, _ = process.communicate(timeout=HUNG_SECONDS)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return process.returncode, printed


def independent_counts(path):
    entries = [json.loads(line) for line in path.read_bytes().splitlines()]
    statements = [each for each in entries if not UNCOUNTED.match(each.get("sql", ""))]
    rows = [each["rows"] for each in entries if "rows" in each]  # Node's log has none
    rows += [-1 for each in entries if each.get("sql", "").startswith("SELECT QUOTE(?")]
    return {"statements": len(statements)} | ({"rows_read": sum(rows)} if rows else {})


@cache
def run_once(name, how):
    # Every run has the same folder, since a program may print it.
    project, folder = PROJECTS[name], OUTSIDE / "runs" / name
    shutil.rmtree(folder, ignore_errors=True)
    if project.files:
        shutil.copytree(OUTSIDE / project.files, folder)
    folder.mkdir(parents=True, exist_ok=True)

    arguments, environment = ["sh", "-c", 'exec "$@" > output 2>&1', "sh", *project.command], {}
    if how == "counted":
        environment = {
            "COUNTS": str(folder / "counts"),
            "PYTHONPATH": str(HERE / "counter"),
            "NODE_OPTIONS": f"--require {json.dumps(str(HERE / 'counter/preload.cjs'))}",
        }
    elif how != "alone":
        keep = ["--keep", "recording"] if how == "kept" else []
        arguments = command("record", "--json", *keep, "--", *arguments)
    status, printed = finish(arguments, folder, environment)

    output = re.sub(r" in \d+\.\d+s( \([\d:]+\))?", "", (folder / "output").read_text("utf-8"))
    output = re.sub("={2,}", "=", output)  # pytest's rules fill what its duration leaves
    if status or not re.search(project.passed, output):
        return Run(failure=f"{how}, {name} exited with {status}:\n{output[-3000:]}")
    counts = {}
    if how == "counted":
        counts = independent_counts(folder / "counts")
    elif how != "alone":
        counts = {row["metric"]: row["value"] for row in json.loads(printed)["rows"]}
    assert (folder / "recording/recording.json").exists() == (how == "kept")
    return Run(re.findall(project.results, output, re.MULTILINE), counts)


def run(name, how):
    if (done := run_once(name, how)).failure:
        pytest.fail(done.failure, pytrace=False)
    return done


each_project = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in PROJECTS]
)


@each_project
@pytest.mark.parametrize("how", ["counted", "recorded", "kept"])
def test_a_project_gives_the_same_results_when_watched(name, how):
    assert run(name, how).results == run(name, "alone").results


@each_project
@pytest.mark.parametrize("how", ["recorded", "kept"])
def test_its_counts_agree_with_an_independent_count(name, how):
    expected = run(name, "counted").counts
    assert expected["statements"] > 0
    assert {metric: run(name, how).counts[metric] for metric in expected} == expected
