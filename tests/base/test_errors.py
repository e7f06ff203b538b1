from pathlib import Path, PurePath

import numpy as np
import pytest

import workbench
from workbench.base.errors import checked
from workbench.base.text import place_in_code


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: workbench.sweep("delta-cost", jobs="2"), "jobs must be a whole number, not str"),
        (lambda: workbench.diagnose(3), "source must be text or a path or None, not int"),
        (lambda: workbench.record(None), "command must be text or a list, not NoneType"),
        (lambda: workbench.record([]), "give a command to record"),
        (lambda: workbench.tune(None), "recording must be text or a path, not NoneType"),
        (lambda: workbench.shrink("a", drop=1), "drop must be text or a list, not int"),
        (lambda: workbench.Results.load(3), "path must be text or a path, not int"),
        (lambda: workbench.swap("a", 1), "copy must be text or a path, not int"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named_in_one_line(call, message):
    with pytest.raises(workbench.InputError) as caught:
        call()
    assert str(caught.value) == message


def test_what_acts_like_the_type_is_let_in_and_so_is_a_setting_of_any_name():
    @checked
    def work(file: str | Path, /, jobs: int = 1, **settings: object):
        return settings

    assert work(PurePath("a"), np.int64(2), file=3, settings=4) == {"file": 3, "settings": 4}


@pytest.mark.parametrize("file", ["ipykernel_12/3066295497.py", "<ipython-input-3-a1b2>"])
def test_a_place_in_a_notebook_is_a_line_of_its_cell(file):
    assert place_in_code("fold", file, 4) == "fold, line 4 of its cell"
    assert place_in_code("fold", "mine/model.py", 4) == "fold, model.py:4"
