"""Each lean design against T3's best, on the job that it is meant for."""

from workbench import sweep


def ratio(results, metric, variant, than, **where):
    mine, theirs = (results.value(metric, variant=each, **where) for each in (variant, than))
    return mine / theirs


def assert_same_answers(results):
    (note,) = results.notes
    assert note.text.startswith("All variants agree on")


def test_a_deltas_wal_bytes_ignore_the_length_of_its_message():
    sizes = {"activities": 30, "message_bytes": [1000, 200_000], "in_turn": True}
    results = sweep("delta-cost", variant=["routed", "lean"], generation="v1", **sizes)
    growth = {
        variant: results.value("wal_bytes", variant=variant, message_bytes=200_000)
        / results.value("wal_bytes", variant=variant, message_bytes=1000)
        for variant in ("routed", "lean")
    }
    assert growth["lean"] <= 1.25 < growth["routed"]
    assert_same_answers(results)


def test_an_open_request_costs_a_tenth_of_slims_memory():
    busy = {"threads": 3, "open_request": True, "generation": "v1"}
    results = sweep("retained-memory", variant=["slim", "lean"], **busy)
    assert ratio(results, "json_bytes", "lean", "slim") <= 0.1
    assert_same_answers(results)


def test_memory_stops_growing_with_the_threads_that_were_ever_used():
    results = sweep("uptime", variant=["slim", "lean"], threads=[100, 400])
    for variant, expected in (("slim", [100, 400]), ("lean", [64, 64])):
        held = [results.value("threads_in_memory", variant=variant, threads=n) for n in (100, 400)]
        assert held == expected
    assert_same_answers(results)


def test_a_v2_cold_open_is_two_fifths_of_the_bounded_one():
    results = sweep("v2-wire", variant=["bounded", "lean"], fixture="A")
    assert ratio(results, "object_bytes", "lean", "bounded", frame="snapshot") <= 0.4


def test_a_v2_answer_costs_bytes_in_proportion_to_its_length():
    results = sweep("streamed-answer", answer_bytes=[8000, 32_000])
    growth = {
        variant: results.value("live_decoded_bytes", variant=variant, answer_bytes=32_000)
        / results.value("live_decoded_bytes", variant=variant, answer_bytes=8000)
        for variant in ("bounded", "lean")
    }
    assert growth["lean"] <= 4 < 10 < growth["bounded"]
    assert_same_answers(results)


def test_a_v1_turn_is_smaller_decoded_and_no_larger_compressed():
    results = sweep("transfer", variant=["slimmed", "lean"], generation="v1", provider="codex")
    limits = {"snapshot_decoded": 0.7, "live_decoded": 0.35, "snapshot_wire": 1, "live_wire": 1}
    for name, limit in limits.items():
        assert ratio(results, f"{name}_bytes", "lean", "slimmed") <= limit, name
    assert_same_answers(results)
