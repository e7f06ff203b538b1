import pytest

from workbench.t3.pipeline.transport.compression import ENCODERS
from workbench.t3.pipeline.transport.jsontext import stringify
from workbench.t3.pipeline.v1.wire.slimming import slim_payload
from workbench.t3.pipeline.v1.wire.variants import SLIMMED

each_provider = pytest.mark.parametrize("provider", ["codex", "claude"])


@each_provider
@pytest.mark.parametrize(("body", "at"), [("snapshot", ("--at", 233)), ("snapshot-after", ())])
def test_snapshots_equal_t3s_byte_for_byte(reference, cli, provider, body, at):
    source = reference.path(f"v1-wire/{provider}/events.jsonl")
    printed = cli("snapshot", source, "--thread", "transfer-budget-thread", *at).out
    assert printed.encode() == reference.bytes(f"v1-wire/{provider}/{body}.json")


@each_provider
def test_gzip_is_as_large_as_t3s(reference, classic_zlib, provider):
    body = reference.bytes(f"v1-wire/{provider}/snapshot.json")
    captured = reference.json(f"v1-wire/{provider}/metrics.json")["snapshotHttp"]
    assert len(ENCODERS["gzip"](body)) == captured["gzipBodyBytes"]


def test_slimming_equals_t3s_byte_for_byte(reference):
    rules = {"slim": slim_payload, "snapshot": SLIMMED.snapshot_activities}
    cases = reference.lines("v1-wire/slimming-cases.jsonl")
    assert {case["rule"] for case in cases} == rules.keys()
    for case in cases:
        slimmed = rules[case["rule"]](case["input"])
        assert stringify(slimmed) == stringify(case["output"]), case["name"]
