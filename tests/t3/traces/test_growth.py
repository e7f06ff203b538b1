"""What slows is named, with its statement, and a healthy run gives no finding."""

import pytest

from tests.t3.traces.support import DELTA, RESCAN, SUMMARY, Script, rows, streaming

SLOWING = {
    "linear": lambda at: 1 + 20 * at,
    "quadratic": lambda at: 1 + 40 * at**2,
    "a turn at a time": lambda at: 1 + 4 * int(5 * at),
    "only in the second half": lambda at: 1 + 40 * max(at - 0.5, 0),
    "after a slow start": lambda at: 60 if at < 0.2 else 1 + 20 * at,
    "with an early outlier": lambda at: 5000 if at == 0.1 else 1 + 20 * at,
}
HEALTHY = {
    "level": lambda at: 3,
    "warming up": lambda at: 1 + 20 * (1 - at) ** 4,
    "one late outlier": lambda at: 9000 if at == 0.95 else 1,
    "a burst in the middle": lambda at: 30 if 0.4 < at < 0.6 else 1,
    "a burst at the end": lambda at: 30 if at > 0.87 else 1,
    "waves": lambda at: 1 + 5 * (int(at * 12) % 2),
}


@pytest.mark.parametrize("shape", SLOWING)
def test_the_innermost_slowing_operation_is_named_once_with_its_statement(shape, tmp_path):
    (finding,) = streaming(SLOWING[shape], noise=0.3).examine(tmp_path).findings
    evidence = finding.evidence
    assert (finding.cause, evidence["operation"]) == ("slowing-operation", SUMMARY)
    assert (evidence["statement"], evidence["late_runs_per_call"]) == (RESCAN, 1)
    assert evidence["callers"] == [DELTA] and evidence["statement_share"] > 0.9
    assert all(each in finding.summary for each in (SUMMARY, DELTA, RESCAN))


@pytest.mark.parametrize("shape", HEALTHY)
def test_a_healthy_run_has_no_finding(shape, tmp_path):
    assert streaming(HEALTHY[shape], noise=0.3).examine(tmp_path).findings == []


def test_noise_alone_is_no_finding(tmp_path):
    script = Script(noise=1.2)
    for _ in range(30):
        for number in range(200):
            script.call(f"job.{chr(97 + number // 20)}.{chr(97 + number % 20)}", 10)
    found = script.examine(tmp_path)
    assert found.findings == [] and len(rows(found, "trends")) == 200


def test_weight_follows_the_growth_and_milder_growth_is_still_listed(tmp_path):
    found = [streaming(lambda at, by=by: 4 + by * at).examine(tmp_path) for by in (1, 8, 16, 64)]
    growths = [rows(each, "trends")[SUMMARY]["growth"] for each in found]
    weights = [each.findings[0].weight for each in found[1:]]
    assert found[0].findings == [] and growths[0] > 1
    assert growths == sorted(growths) and weights == sorted(set(weights))


def test_too_few_calls_are_not_examined(tmp_path):
    found = streaming(SLOWING["linear"], calls=12).examine(tmp_path)
    assert found.findings == [] and found.tables["trends"].rows == []
    assert "too few to tell" in found.unexamined[0] and "All clear" not in repr(found)


def test_thirty_calls_are_enough(tmp_path):
    assert len(streaming(SLOWING["linear"], calls=30).examine(tmp_path).findings) == 1


def test_a_statement_that_runs_ever_more_often_is_told_from_one_that_slows(tmp_path):
    script = Script()
    for number in range(60):
        script.delta(rescans=1 + number // 3)
    (finding,) = script.examine(tmp_path).findings
    assert finding.evidence["early_runs_per_call"] < 4 < 17 < finding.evidence["late_runs_per_call"]
    assert "loop" in finding.advice


def test_growth_outside_sql_blames_no_statement(tmp_path):
    script = Script()
    for number in range(60):
        script.delta(5, decode_ms=1 + number)
    (finding,) = script.examine(tmp_path).findings
    assert "statement" not in finding.evidence and "outside any statement" in finding.summary


def test_a_growing_statement_is_found_inside_an_operation_that_hides_it(tmp_path):
    script = Script()
    for number in range(60):
        script.delta(1 + number / 3, decode_ms=40)
    (finding,) = script.examine(tmp_path).findings
    assert (finding.evidence["operation"], finding.evidence["statement"]) == (SUMMARY, RESCAN)


def test_what_only_waits_for_the_slow_operation_is_not_blamed(tmp_path):
    script = Script()
    for number in range(60):
        start, script.now = script.now, script.now + 0.1
        script.delta(1 + 2 * number)
        script.span("ws.rpc.dispatchCommand", start, script.now - 26)
    (finding,) = script.examine(tmp_path).findings
    assert finding.evidence["bystanders"] == ["ws.rpc.dispatchCommand"]


def test_two_separate_causes_are_two_findings_with_the_costlier_first(tmp_path):
    script = Script()
    for number in range(60):
        script.delta(1 + number / 4)
        script.call("gitStatus", 5 + number)
    found = script.examine(tmp_path).findings
    assert [each.evidence["operation"] for each in found] == ["gitStatus", SUMMARY]


def test_one_growing_thread_is_found_among_level_ones(tmp_path):
    script = Script()
    for number in range(200):
        script.delta(1 + number / 5, thread="busy") if number % 5 == 0 else script.delta()
    (finding,) = script.examine(tmp_path).findings
    assert (finding.evidence["thread"], finding.evidence["calls"]) == ("busy", 40)


@pytest.mark.parametrize(
    ("rescan_ms", "findings"),
    [
        (lambda run, number: 1 + number / 2, 1),  # starts afresh, as a leak does
        (lambda run, number: 1 + 8 * run + number / 5, 1),  # carries on, as a database does
        (lambda run, number: 1 if run < 2 else 10, 0),  # another version, or another machine
    ],
)
def test_growth_is_followed_within_runs_and_across_them(rescan_ms, findings, tmp_path):
    script = Script()
    for run in range(4):
        script.restart()
        for number in range(40):
            script.delta(rescan_ms(run, number))
    found = script.examine(tmp_path)
    assert (found.totals["restarts"], len(found.findings)) == (3, findings)


def test_a_lasting_step_is_called_one(tmp_path):
    (finding,) = streaming(lambda at: 1 if at < 0.55 else 20).examine(tmp_path).findings
    assert finding.evidence["shape"] == "step"


@pytest.mark.parametrize(
    ("load", "causes"),
    [(lambda at: 1 + 6 * at, ["general-slowdown"]), (lambda at: 1 if at < 0.5 else 4, [])],
)
def test_no_operation_is_blamed_when_everything_slows(load, causes, tmp_path):
    script = Script()
    for number in range(100):
        script.delta(load=load(number / 100))
    assert [each.cause for each in script.examine(tmp_path).findings] == causes


def test_a_statement_that_is_slow_from_the_start_is_named(tmp_path):
    (finding,) = streaming(lambda at: 200, calls=15).examine(tmp_path).findings
    assert (finding.cause, finding.evidence["statement"]) == ("slow-statement", RESCAN)


def test_a_transaction_held_long_by_reading_and_decoding_is_named(tmp_path):
    script = Script()
    for _ in range(15):
        script.delta(25, decode_ms=45)
        script.call("gitFetch", 900)  # slow, but holds nothing up
    (finding,) = script.examine(tmp_path).findings
    assert finding.cause == "slow-operation"
    assert (finding.evidence["operation"], finding.evidence["statement"]) == (SUMMARY, RESCAN)


def test_a_step_after_a_long_silence_is_no_finding(tmp_path):
    script = Script()
    for number in range(80):
        script.now += 3_600_000 if number == 40 else 0
        script.delta(1 if number < 40 else 20)
    found = script.examine(tmp_path)
    assert found.findings == [] and f"{SUMMARY} (" in " ".join(found.unexamined)


def test_the_first_start_up_is_a_restart_only_if_the_server_was_serving_before(tmp_path):
    counts = []
    for before in "runMigrations", DELTA:
        script = Script()
        script.call(before, 10)
        script.call("server.startup", 10)
        counts.append(script.examine(tmp_path).totals["restarts"])
    assert counts == [0, 1]


@pytest.mark.parametrize(("costs", "findings"), [((2, 1, 8, 16, 4, 16), 0), (range(1, 25, 2), 1)])
def test_threads_taken_in_turn_must_each_be_slower_than_the_last(costs, findings, tmp_path):
    script = Script()
    for number, cost in enumerate(costs):
        for _ in range(24):
            script.delta(cost, thread=f"thread-{number}")
    assert len(script.examine(tmp_path).findings) == findings


def test_a_rise_that_comes_again_after_each_restart_is_costed_for_them_all(tmp_path):
    script, found = Script(noise=0), []
    for _ in range(2):
        script.restart()
        for number in range(40):
            script.delta(1 + number)
        found.append(script.examine(tmp_path).findings[0].evidence)
    once, twice = found
    assert (twice["repeats"], twice["growth"]) == (1, once["growth"])
    assert twice["lost_ns"] == pytest.approx(2 * once["lost_ns"])
