import pytest

from workbench import InputError, Results, diagnose, shrink, sweep, try_fix

READERS = {
    "diagnose": diagnose,
    "results": Results.load,
    "shrink": lambda path: shrink(path, dry_run=True),
    "sweep": lambda path: sweep("snapshot-size", source=path),
    "try_fix": lambda path: try_fix(path, "SELECT 1", rewrite="SELECT 1"),
}


def refusal(reader, path):
    with pytest.raises(InputError) as refused:
        READERS[reader](path)
    return str(refused.value)


@pytest.mark.parametrize("reader", READERS)
def test_only_a_missing_relative_file_names_the_folder_it_was_looked_for_in(
    reader, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.sqlite").touch()
    missing = f"absent.sqlite: No such file or directory (looked for in {tmp_path.resolve()})"
    assert refusal(reader, "absent.sqlite").startswith(missing)
    assert "looked for" not in refusal(reader, tmp_path / "absent.sqlite")
    assert "looked for" not in refusal(reader, "empty.sqlite")
