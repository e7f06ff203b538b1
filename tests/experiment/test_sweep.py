import pytest

from workbench import InputError, Routed, sweep

SMALL = {"activities": 4, "message_bytes": 10, "in_turn": True}


class Forgetful(Routed):
    name = "forgetful"
    projectors = Routed.projectors | {"thread-messages": {}}


class Failing(Routed):
    name = "failing"

    def project(self, db, event):
        raise KeyError("oops")


def test_a_cheaper_variant_that_writes_other_rows_is_called_out():
    notes = sweep("delta-cost", variant=["routed", Forgetful], **SMALL).notes
    assert [note.text.partition(",")[0] for note in notes if note.kind == "difference"] == [
        "forgetful differs from routed in threads",  # which dates its last prompt
        "forgetful differs from routed in thread_messages",
    ]


def test_a_failed_point_is_reported_and_the_rest_are_kept():
    results = sweep("delta-cost", variant=[Failing, "routed"], **SMALL)
    assert results.distinct("variant") == ["routed"]
    assert any("KeyError" in note.text for note in results.notes if note.kind == "failure")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"history": 1}, "unknown delta-cost parameter 'history'; choose from: activities"),
        ({"activities": -1}, "activities must be a whole number from 0 up"),
        ({"in_turn": 1}, "in_turn must be true or false"),
        ({"variant": "slim"}, "unknown variant 'slim'; choose from: rescan"),
        ({"variant": object()}, "needs a `name`"),
    ],
)
def test_a_bad_setting_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        sweep("delta-cost", **settings)


def test_a_source_is_measured_on_its_own_threads_and_says_which(small_log, small_events):
    results = sweep("delta-cost", source=small_log, variant=["rescan", "routed"], in_turn=True)
    threads = results.distinct("thread")
    assert set(threads) <= {event.aggregate_id for event in small_events}
    for thread in threads:
        assert any(f"Thread {thread} was chosen" in note.text for note in results.notes)
        rescan = results.row("rows_read", thread=thread, variant="rescan")
        assert rescan.value > rescan.params["activities"] > 0
