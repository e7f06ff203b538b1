"""The example workflows' own steps, run in a repository that is not ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT

pytestmark = pytest.mark.slow

TEST = """
import sqlite3

def test_listing():
    for _ in range({queries}):
        sqlite3.connect(":memory:").execute("SELECT 1")
"""
# Stand-ins for the two programs that would need a network. Each notes what it was asked.
PIP = '#!/bin/sh\necho "$@" >> "$NOTES/pip"\n'
GH = """#!/bin/sh
case "$*" in
  *pulls*) echo 7 ;;
  "run download"*) mkdir results && cp "$NOTES/measure/diff.json" results ;;
  *body=@comment.md) cp comment.md "$NOTES/posted" ;;
esac
"""


class Repository:
    def __init__(self, folder):
        self.folder, self.clone = folder, folder / "their repo"
        for name in ("their repo", "bin", "measure", "comment", "t3"):
            (folder / name).mkdir()
        for name, script in (("pip", PIP), ("gh", GH)):
            (folder / "bin" / name).write_text(script)
            (folder / "bin" / name).chmod(0o755)
        self.git("init")

    def git(self, *arguments):
        who = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return subprocess.check_output(["git", *who, *arguments], cwd=self.clone, text=True).strip()

    def commit(self, queries):
        (self.clone / "test_shop.py").write_text(TEST.format(queries=queries))
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def passes(self, name):
        workflow = yaml.safe_load((ROOT / f"examples/github-actions/{name}.yml").read_text())
        path = [self.folder / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        environment = (
            os.environ
            | workflow.get("env", {})
            | {
                "PATH": os.pathsep.join(map(str, path)),
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
                "PYTHONDONTWRITEBYTECODE": "1",
                "NOTES": self.folder,
                "WORKBENCH": "the-workbench.whl",
                "XDG_CACHE_HOME": self.folder / "cache",
                "INSTALL": "pip install their-own",
                "RUNNER_TEMP": self.folder / name,
                "GITHUB_STEP_SUMMARY": self.folder / "summary",
            }
        )
        (job,) = workflow["jobs"].values()
        scripts = (step["run"] for step in job["steps"] if "run" in step)
        shell = "bash", "-eo", "pipefail", "-c"
        return not any(
            subprocess.call([*shell, s], cwd=self.clone, env=environment) for s in scripts
        )


@pytest.mark.parametrize(
    ("after", "verdict"), [(3, "**Passed"), (4, "**Failed"), ("1 / 0", "**Not checked")]
)
def test_the_job_passes_only_when_no_cost_rose_and_the_comment_says_so(tmp_path, after, verdict):
    repository = Repository(tmp_path)
    repository.commit(3)
    repository.commit(after)
    assert repository.passes("measure") == ("Passed" in verdict)
    assert repository.passes("comment")
    posted, summary = ((tmp_path / name).read_text("utf-8") for name in ("posted", "summary"))
    assert verdict in posted and summary == ("" if "Not checked" in verdict else posted)
    assert (tmp_path / "pip").read_text().count("install the-workbench.whl") == 2


def test_t3s_job_fails_on_a_regression_in_its_server(tmp_path, checkout):
    repository = Repository(tmp_path)
    (repository.clone / "workbench.toml").write_text('[diff]\nscenarios = ["server-delta"]')
    for rescans in (False, True):
        shutil.copytree(checkout(rescans=rescans), repository.clone, dirs_exist_ok=True)
        repository.commit(0)
    assert not repository.passes("t3")
    assert "projection_thread_activities" in (tmp_path / "summary").read_text(encoding="utf-8")
