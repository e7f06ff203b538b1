import json

import pytest

from tests.results.handmade import results, row, series
from workbench import InputError, Results

TWO = results(*series(lambda n: 6 * n), *series(lambda n: 0, variant="b"))


def test_growth_names_its_cause():
    growth = TWO.growth("vm_steps", variant="a")
    assert (growth.shape, growth.cause) == ("linear", ("SELECT scan", 1.0))
    assert TWO.growth("vm_steps", variant="b").cause is None


def test_an_ambiguous_question_says_how_to_narrow_it():
    with pytest.raises(InputError, match="narrow it by variant"):
        TWO.value("vm_steps", n=10)


def test_the_frame_is_tidy():
    frame = TWO.to_frame()
    assert list(frame.columns) == ["study", "variant", "n", "metric", "value", "unit"]
    assert len(frame) == 6


def test_an_unmeasured_value_shows_as_missing():
    assert "missing" in repr(results(row(None, "retained_bytes")))


def test_results_survive_a_file_as_windows_saves_it(tmp_path):
    original = results(*TWO.rows, row(2.5, "elapsed_ns", samples=(2, 3), flag=True))
    path = tmp_path / "mes résultats.json"
    path.write_text(original.to_json(), encoding="utf-8-sig", newline="\r\n")
    assert Results.load(path) == original


def test_saving_never_overwrites(tmp_path):
    TWO.save(tmp_path / "results.json")
    with pytest.raises(InputError, match="already exists"):
        TWO.save(tmp_path / "results.json")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.update(format=2), "format is 2, and this release reads 1; upgrade"),
        (lambda file: file["rows"][1].pop("unit"), r"rows\[1\].unit is missing"),
        (lambda file: file["rows"][0].update(value="9"), r"rows\[0\].value must be a finite"),
        (lambda file: file["rows"].append(file["rows"][0]), r"rows\[6\] repeats"),
    ],
)
def test_a_bad_file_is_refused_by_key(tmp_path, damage, message):
    file = json.loads(TWO.to_json())
    damage(file)
    (tmp_path / "bad.json").write_text(json.dumps(file))
    with pytest.raises(InputError, match=message):
        Results.load(tmp_path / "bad.json")
