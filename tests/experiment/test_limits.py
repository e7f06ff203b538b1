import subprocess

import pytest

from workbench import InputError, workload
from workbench.experiment.catalog import studies
from workbench.experiment.plan import make_plan
from workbench.results.row import is_size


def test_every_size_of_the_model_has_a_limit_that_its_defaults_keep():
    for study in (each for each in studies() if not each.is_live):
        make_plan(study, full=True)
        for parameter in (each for each in study.parameters if is_size(each.quick[0])):
            with pytest.raises(InputError, match=f"{parameter.name} must be .* up to"):
                make_plan(study, settings={parameter.name: 10**9})


def test_sizes_that_multiply_are_refused_together():
    with pytest.raises(InputError, match="would write about 1,000 GB; one point may write 16 GB"):
        make_plan("reconnect", settings={"missed_events": 10**5, "output_bytes": 10**7})


@pytest.mark.parametrize("setting", ["threads", "turns", "deltas_per_message", "length_spread"])
def test_a_workload_has_limits(setting):
    with pytest.raises(InputError, match=f"{setting} must be"):
        workload(**{setting: 10**9})


def test_an_anonymous_report_tells_nothing_of_the_current_folder(cli, tmp_path, small_log):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "first", "--allow-empty"], check=True)
    facts = subprocess.check_output([*git, "log", "--format=%h %cI"], text=True).split()
    options = "--variant", "slim", "--anonymous", "--jobs", 1
    assert cli("report", "retained-memory", "--source", small_log, *options).status == 0
    for path in (tmp_path / "report").iterdir():
        assert not any(fact in path.read_text() for fact in (*facts, tmp_path.name))
