"""The slim model keeps only what the decider reads."""

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v1.model.full import Full
from workbench.t3.pipeline.v1.payloads import Activity, MessageSent
from workbench.t3.pipeline.v1.requests import REQUEST_KINDS, open_requests


class Slim(Full):
    name = "slim"
    pinned_kinds = ()
    topped_up_roles = ("user",)

    def on_message(self, thread: Json, sent: MessageSent) -> Json:
        if sent["role"] == "user":
            return super().on_message(thread, sent)
        # One empty message is kept so that a thread with only answers does not look unused.
        return {} if thread["messages"] else super().on_message(thread, sent | {"text": ""})

    def on_activity(self, thread: Json, activity: Activity) -> Json:
        if activity["kind"] in REQUEST_KINDS:
            return _without_idle_placeholders(super().on_activity(thread, activity))
        if not open_requests(thread["activities"]):
            return {}
        # A placeholder counts toward the cap, so a request is evicted when the full model's is.
        changes = super().on_activity(thread, activity | {"payload": None})
        displaced_nothing = len(changes["activities"]) > len(thread["activities"])
        return changes if displaced_nothing else _without_idle_placeholders(changes)

    def on_checkpoint(self, thread: Json, checkpoint: Json) -> Json:
        return super().on_checkpoint(thread, checkpoint | {"files": []})

    def on_revert(self, thread: Json, count: int) -> Json:
        return _without_idle_placeholders(super().on_revert(thread, count))


def _without_idle_placeholders(changes: Json) -> Json:
    if open_requests(changes["activities"]):
        return changes
    requests = [each for each in changes["activities"] if each["kind"] in REQUEST_KINDS]
    return changes | {"activities": requests}
