"""Answering approvals and questions."""

from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.commands.conversation import activity_event, start_turn
from workbench.t3.pipeline.v1.commands.decision import Decision, require
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.requests import QUESTION, is_async_question, text_field
from workbench.t3.pipeline.v1.wire.slimming import nonblank


def answer_approval(d: Decision) -> list[Event]:
    return [_response(d, "approval", "decision")]


def answer_question(d: Decision) -> list[Event]:
    """A callback question's answer goes to the provider. An async one's starts a new turn."""
    request = d.request
    if request is None or text_field(request["payload"], "responseMode") != "message":
        return [_response(d, "user-input", "answers")]
    require(is_async_question(request), "the question is resolved already")
    questions, replies = request["payload"].get("questions"), []
    for question in questions if isinstance(questions, list) else ():
        reply = nonblank(d["answers"].get(text_field(question, "id")))
        require(reply, "every question needs an answer")
        replies.append(f"{text_field(question, 'question') or ''}\n{reply}")
    both_ids = f"async-answer:{d['requestId']}"
    message = {"messageId": both_ids, "text": "\n\n".join(replies), "attachments": []}
    resolved = _resolution(d, both_ids, request, "Question answered", d.given("answers"))
    return [resolved, *start_turn(d, message)]


def dismiss_question(d: Decision) -> list[Event]:
    if (request := d.request) is None or not is_async_question(request):
        raise Rejected("no such async question is open")
    return [dismissal(d, f"async-dismiss:{d['requestId']}", request)]


def dismissal(d: Decision, activity_id: str, request: Activity) -> Event:
    return _resolution(d, activity_id, request, "Question dismissed", {})


def _resolution(
    d: Decision, activity_id: str, request: Activity, summary: str, extra: Json
) -> Event:
    activity: Activity = {
        "id": activity_id,
        "tone": "info",
        "kind": QUESTION.resolved,
        "summary": summary,
        "payload": {
            "requestId": request["payload"]["requestId"],
            "responseMode": "message",
            **extra,
        },
        "turnId": request["turnId"],
        "createdAt": d.at,
    }
    return activity_event(d, activity)


def _response(d: Decision, kind: str, answer: str) -> Event:
    return d.event(
        f"thread.{kind}-response-requested",
        metadata=d.given("requestId"),
        **d.given("requestId", answer),
        createdAt=d.at,
    )
