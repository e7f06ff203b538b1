from hashlib import sha256
from urllib.parse import parse_qsl

import pytest

from workbench import open_source
from workbench.t3.files.replay import private_copy
from workbench.t3.pipeline.transport.encodings import ENCODERS
from workbench.t3.pipeline.transport.javascript import encode, stringify
from workbench.t3.pipeline.v1.engine import Engine
from workbench.t3.pipeline.v1.service import v1_service
from workbench.t3.pipeline.v1.slimming import slim_payload
from workbench.t3.pipeline.v1.wire import SLIMMED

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


def test_every_page_equals_t3s_byte_for_byte(reference):
    pages = reference.json("v1-wire/pages.json")
    with open_source(reference.path("v1/state.sqlite")) as source, private_copy(source) as copy:
        route = v1_service(Engine(copy)).routes["/api/orchestration/threads/{threadId}"]
        for page in pages:
            given = dict(parse_qsl(page["query"].lstrip("?")), threadId=page["threadId"])
            body = encode(route(given))
            assert (len(body), sha256(body).hexdigest()) == (page["bytes"], page["sha256"]), given
    assert len(pages) > 1
