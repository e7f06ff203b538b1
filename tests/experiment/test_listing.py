import re

from tests.support import run_process
from workbench import bundled
from workbench.experiment.catalog import studies
from workbench.experiment.listing import describe, listing


def entries(text):
    return sorted(text.strip().split("\n\n"))


def test_the_kept_listing_says_what_the_studies_do():
    assert entries(listing()) == sorted(map(describe, studies())), "run `make listing`"


def test_a_study_that_the_kept_listing_lacks_is_listed_and_one_that_is_gone_is_not(
    monkeypatch, tmp_path
):
    (tmp_path / "studies.txt").write_text("removed-study: What was this?\n")
    monkeypatch.setattr(bundled, "DATA", tmp_path)
    assert entries(listing()) == sorted(map(describe, studies()))


def test_listing_loads_no_study(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_process("list", cwd=tmp_path, check=True)
    loaded = re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE)
    assert "workbench.experiment.listing" in loaded
    assert [name for name in loaded if re.match(r"sqlalchemy|aiohttp|workbench\.t3", name)] == []
