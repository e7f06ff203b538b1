"""Files that T3's own code wrote, and two of them as later builds change them."""

import gzip

import pytest

from workbench import shrink
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import rebuild, verify

WHOLE_LOG = "v2/database/state.sqlite"


@pytest.mark.parametrize(
    "name", [WHOLE_LOG, "../cases/t3_newer_schema.sqlite", "../cases/t3_pruned_log.sqlite"]
)
def test_v2_threads_are_the_same_and_a_whole_log_still_rebuilds_them(reference, tmp_path, name):
    if (source := reference.path(name)) is None:
        pytest.skip("needs the folder `cases`, beside T3_REFERENCE")
    (old := tmp_path / "old.sqlite").write_bytes(gzip.decompress(source.read_bytes()))
    result = shrink(
        source, new := tmp_path / "new.sqlite", drop=["deleted", "archived", "superseded"]
    )
    assert result.dropped["thread"] == 2 and "30 kept threads" in " ".join(result.verified)
    with Database.open(old) as before, Database.open(new) as after:
        assert verify(after).valid
        if name == WHOLE_LOG:
            rebuild(before, "now"), rebuild(after, "now")
        for (id,) in after.driver.execute(
            "SELECT thread_id FROM orchestration_v2_projection_threads"
        ):
            assert thread_projection(after, id) == thread_projection(before, id)
