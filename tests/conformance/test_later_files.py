"""T3's reference database as later builds change it: a newer schema, and a pruned log."""

import json

import pytest

from workbench import sweep

THREAD = "a3fb3d2a-e8b6-4b5d-af0f-9ed162018e08"


@pytest.fixture(params=["t3_newer_schema", "t3_pruned_log"])
def case(reference, request):
    if not (path := reference.root.parent / f"cases/{request.param}.sqlite.gz").exists():
        pytest.skip("the cases are absent from beside T3's reference outputs")
    return path


def test_snapshots_equal_the_originals_even_after_a_replay(cli, reference, case):
    replayed = cli("replay", case, "--into", "new.sqlite", "--rebuild")
    assert ("The log is incomplete" in replayed.err) == ("pruned" in case.name)
    for wanted in (("--thread", THREAD), ("--shell",)):
        original, *others = (
            json.loads(cli("snapshot", source, *wanted).out)
            for source in (reference.path("v2/database/state.sqlite"), case, "new.sqlite")
        )
        assert others == [original, original]


def test_the_largest_thread_is_chosen_and_opens_with_107_kb(case):
    results = sweep("snapshot-size", source=case, variant="bounded")
    (row,) = results.where(metric="json_bytes", thread=THREAD).rows
    assert round(row.value / 1000) == 107
