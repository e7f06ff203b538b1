import pytest

from workbench.t3.measuring.bench import Bench


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench


@pytest.fixture
def author(bench):
    return bench.author()


@pytest.fixture
def store(bench, author):
    return bench.store([author.thread()])
