import base64
import json

import pytest

from workbench.t3.pipeline.transport.client import RemoteError
from workbench.t3.pipeline.v2.client import ThreadView
from workbench.t3.pipeline.v2.stripping import strip_item
from workbench.t3.pipeline.v2.wire import opening

ROUTE = "/api/orchestration/threads"


@pytest.mark.parametrize(
    ("output", "kept"),
    [
        ("plain text", None),
        ({"structuredContent": {"taskId": "t", "log": "…"}, "content": "ignored"}, {"taskId": "t"}),
        (
            [{"text": '{"threadId": "a"}'}, {"text": '{"is_error": true}'}],
            {"isError": True, "threadId": "a"},
        ),
        ({"isError": True, "content": "x" * 20_000}, {"isError": True}),
        ({"threadId": "x" * 257, "thread": {"threadId": "a"}}, {"thread": {"threadId": "a"}}),
        (
            {"threadId": "a", "messageId": "m", "threads": [{"threadId": "b"}, {}]},
            {"messageId": "m"},
        ),
        ({"threads": [{"threadId": "b"}] * 101}, None),
    ],
)
def test_a_tools_result_keeps_only_its_failure_and_its_ids(output, kept):
    assert strip_item({"type": "dynamic_tool", "output": output}).get("output") == kept


def test_long_inputs_and_subagent_text_are_cut():
    tool = strip_item({"type": "dynamic_tool", "input": "\n a  b\n" + "c" * 20_000})
    assert tool["input"] == {"summary": "a b", "truncated": True}
    subagent = strip_item({"type": "subagent", "prompt": "€" * 11_000, "result": None})
    assert subagent["prompt"] == "€" * 10_922 + "\n… output truncated for transport"


def test_an_old_plan_ships_only_if_a_row_names_it_and_then_without_its_text(store, author):
    def plan(id, status):
        fields = {"nodeId": "n", "kind": "proposed_plan", "status": status, "markdown": "Text"}
        return author.event("plan.updated", author.owned(id) | fields)

    plans = plan("active", "active"), plan("named", "completed"), plan("other", "completed")
    store.write([*plans, author.item("item", "proposed_plan", planId="named")])
    sent = opening(store.db, "thread")["projection"]["plans"]
    assert [(each["id"], each["markdown"]) for each in sent] == [("active", "Text"), ("named", "")]


def cursor(**changes):
    fields = {"v": 1, "seq": 0, "st": "thread", "si": "item", "p": 0} | changes
    return base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")


def test_a_bad_cursor_is_a_400_and_an_unknown_thread_a_404(scratch, store):
    client = scratch.link(store).client
    assert client.get(f"{ROUTE}/thread/history", cursor=cursor())["items"] == []
    for bad in (
        "",
        "é",
        "AAAA",
        cursor(v=2),
        cursor(si=""),
        cursor(p=-1),
        cursor(p=0.5),
        cursor(st="x" * 4000),
    ):
        with pytest.raises(RemoteError, match="invalid_history_cursor") as raised:
            client.get(f"{ROUTE}/thread/history", cursor=bad)
        assert raised.value.status == 400
    (view := ThreadView(client, "unknown")).open()
    assert view.is_deleted
