import pytest

from workbench.base.errors import InputError
from workbench.t3.files.homes import live_database, stale_warning


@pytest.fixture
def userdata(tmp_path, monkeypatch):
    monkeypatch.delenv("T3CODE_HOME", raising=False)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (folder := tmp_path / ".t3/userdata").mkdir(parents=True)
    (folder / "state.sqlite").write_text("old")
    return folder


def test_the_upgraded_file_is_the_live_one(userdata):
    old, new = userdata / "state.sqlite", userdata / "statev2.sqlite"
    assert (live_database(), stale_warning(old)) == (old, None)
    new.touch()
    assert (live_database(), stale_warning(old)) == (old, None)
    new.write_text("new")
    assert (live_database(), stale_warning(new)) == (new, None)
    assert str(new) in stale_warning(old)


def test_a_link_is_as_stale_as_its_target(userdata, tmp_path):
    (userdata / "statev2.sqlite").write_text("new")
    (link := tmp_path / "mine.sqlite").symlink_to(userdata / "state.sqlite")
    assert "stale" in stale_warning(link)


def test_one_file_under_both_names_is_not_stale(userdata):
    (userdata / "statev2.sqlite").symlink_to(userdata / "state.sqlite")
    assert stale_warning(userdata / "state.sqlite") is None


def test_a_chosen_home_is_the_only_one_searched(userdata, tmp_path, monkeypatch):
    monkeypatch.setenv("T3CODE_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match=r"elsewhere.userdata: found neither.*T3CODE_HOME"):
        live_database()
