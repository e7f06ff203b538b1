import pytest

from workbench.t3.measuring.scratch import Scratch


@pytest.fixture
def scratch(tmp_path):
    with Scratch(tmp_path) as scratch:
        yield scratch


@pytest.fixture
def author(scratch):
    return scratch.author()


@pytest.fixture
def store(scratch, author):
    return scratch.store([author.thread()])
