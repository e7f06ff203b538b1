"""What a user can do. Against an older server, most actions must fetch the whole thread first."""

from dataclasses import dataclass

from workbench.t3.pipeline.clock import NewId, random_id
from workbench.t3.pipeline.refusals import Rejected
from workbench.t3.pipeline.transport.client import Client, RemoteError
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.pipeline.v2 import delivery
from workbench.t3.pipeline.v2.author import BY_USER
from workbench.t3.pipeline.v2.service import ENVIRONMENT


def server_resolves(client: Client) -> bool:
    try:
        return client.get(ENVIRONMENT)["capabilities"].get("serverResolvedCommandContext") is True
    except RemoteError:
        return False


@dataclass
class Actions:
    client: Client
    thread_id: str
    server_resolves: bool
    new_id: NewId = random_id

    def send(self, text: str, how: str = "auto", **fields: object) -> int:
        """`how` is auto, steer, restart, queue or start."""
        return self.dispatch(self.message(text, how, **fields))

    def message(self, text: str, how: str = "auto", **fields: object) -> Json:
        if how == "start":
            mode: Json = {"dispatchMode": delivery.START}
        elif not self.server_resolves:
            mode = {"dispatchMode": delivery.dispatch_mode(how, self._fetch())}
        elif how == "queue":
            mode = {"dispatchMode": delivery.QUEUE}
        else:
            mode = {"deliveryIntent": how, "dispatchMode": delivery.START}
        body = {"messageId": self.new_id(), "text": text, "attachments": []}
        return {"type": "message.dispatch", **BY_USER, **body, **mode, **fields}

    def select_model(self, selection: Json) -> int:
        stays = self.server_resolves or (
            self._fetch()["thread"]["providerInstanceId"] == selection["instanceId"]
        )
        type = "thread.model-selection.set" if stays else "provider.switch"
        return self.dispatch({"type": type, "modelSelection": selection})

    def roll_back(self, checkpoint_id: str, scope_id: str) -> int:
        if not self.server_resolves:
            self._ready_checkpoint("id", checkpoint_id)
        return self._roll_back(checkpoint_id, scope_id)

    def roll_back_to_turn(self, turn_count: int) -> int:
        checkpoint = self._ready_checkpoint("appRunOrdinal", turn_count or None)
        return self._roll_back(checkpoint["id"], checkpoint["scopeId"])

    def dispatch(self, command: Json) -> int:
        ids = {"commandId": self.new_id(), "threadId": self.thread_id}
        return int(self.client.call("orchestration.dispatchCommand", ids | command)["sequence"])

    def _roll_back(self, checkpoint_id: str, scope_id: str) -> int:
        named = {"checkpointId": checkpoint_id, "scopeId": scope_id}
        return self.dispatch({"type": "checkpoint.rollback", **named})

    def _ready_checkpoint(self, field: str, value: object) -> Json:
        checkpoints: list[Json] = self._fetch()["checkpoints"]
        for checkpoint in checkpoints:
            if checkpoint.get(field) == value and checkpoint["status"] == "ready":
                return checkpoint
        raise Rejected("the checkpoint is not ready")

    def _fetch(self) -> Json:
        wanted = {"threadId": self.thread_id}
        projection: Json = self.client.call("orchestration.getThreadProjection", wanted)
        return projection
