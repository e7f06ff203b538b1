"""The RPC frames on `/ws`: one JSON object to a text message."""

from workbench.t3.pipeline.transport.jsontext import Json

RequestId = int | str

PING, PONG = {"_tag": "Ping"}, {"_tag": "Pong"}


def request(request_id: RequestId, method: str, payload: object) -> Json:
    trace = {"traceId": "0" * 32, "spanId": "0" * 16, "sampled": True, "headers": []}
    return {"_tag": "Request", "id": request_id, "tag": method, "payload": payload, **trace}


def chunk(request_id: RequestId, values: list[Json]) -> Json:
    return {"_tag": "Chunk", "requestId": request_id, "values": values}


def ack(request_id: RequestId) -> Json:
    return {"_tag": "Ack", "requestId": request_id}


def interrupt(request_id: RequestId) -> Json:
    return {"_tag": "Interrupt", "requestId": request_id}


def success(request_id: RequestId, value: object) -> Json:
    return {"_tag": "Exit", "requestId": request_id, "exit": {"_tag": "Success", "value": value}}


def failure(request_id: RequestId, code: str, message: str) -> Json:
    cause = [{"_tag": "Fail", "error": {"code": code, "message": message}}]
    return {"_tag": "Exit", "requestId": request_id, "exit": {"_tag": "Failure", "cause": cause}}
