import pytest

from tests.support import replay_costs
from workbench import diagnose, open_source

pytestmark = pytest.mark.slow

FOLDERS = ["v1", "v2/database", "v2/database-compacted"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_totals_equal_t3s_facts_and_nothing_is_wrong(reference, folder):
    facts = reference.json(f"{folder}/facts.json")
    counted = facts["events"]
    expected = (
        (counted, facts["payload_bytes"])
        if folder == "v1"
        else (counted["count"], counted["payloadBytes"])
    )
    found = diagnose(reference.path(f"{folder}/state.sqlite"))
    assert (found.totals["events"], found.totals["payload_bytes"]) == expected
    assert (found.findings, len(found.tables["serving"].rows)) == ([], 3)


@pytest.mark.parametrize("folder", FOLDERS[:2])
def test_a_scrubbed_log_costs_what_t3s_own_does(cli, reference, folder):
    source = reference.path(f"{folder}/state.sqlite")
    assert cli("scrub", source, "--into", "clean.jsonl").status == 0
    with open_source(source) as before, open_source("clean.jsonl") as after:
        (*scrubbed, size), (*original, bytes) = (replay_costs(s.events()) for s in (after, before))
    assert (scrubbed, size) == (original, pytest.approx(bytes, rel=0.01))


def test_the_largest_thread_opens_with_the_page_that_t3_sends(reference):
    first_page = reference.json("v1-wire/pages.json")[0]
    rows = diagnose(reference.path("v1/state.sqlite"), full=True).tables["serving"].rows
    opened = {row["thread"]: row["open_json_bytes"] for row in rows}
    assert opened[first_page["threadId"]] == first_page["bytes"]
