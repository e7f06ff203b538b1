"""The README and the manual run, and leave nothing out."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench
from workbench.cli import app
from workbench.experiment.catalog import study_names

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE))


def is_as_released(page, language):
    """Then `tests/released` runs the same examples."""
    released = text("tests/released/stored/examples.txt").partition(f"## {page.stem}\n")[2]
    blocks = re.findall(rf"```{language}\n(.*?)```", released.partition("\n## ")[0], re.DOTALL)
    return "".join(blocks) == examples(page, language)


@pytest.fixture(autouse=True)
def beside_the_data(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "language"),
    [
        (p.relative_to(ROOT).as_posix(), each)
        for p in PAGES
        for each in ("python", "sh")
        if examples(p, each) and not is_as_released(p, each)
    ],
)
def test_the_examples_of_a_page_run_in_order(page, language):
    runner = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
    done = subprocess.run([*runner, examples(page, language)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_command_study_and_public_name_is_documented():
    for command in app.commands:
        assert f"## `workbench {command}`" in text("docs/commands.md")
    for study in study_names():
        page = "docs/real-server.md" if study.startswith("server-") else "docs/studies.md"
        assert re.search(rf"^(## .*|\| )`{study}`", text(page), re.MULTILINE)
    manual = "".join(map(text, PAGES))
    assert [name for name in workbench.__all__ if not re.search(rf"\b{name}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text(page)):
        assert (page.parent / target).exists(), target
