import gzip

import pytest

from workbench import Results, bundled


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    """The exact rows of a whole default report."""
    path = tmp_path_factory.mktemp("baseline") / "results.json"
    path.write_bytes(gzip.decompress((bundled.DATA / "baseline.json.gz").read_bytes()))
    return Results.load(path)
