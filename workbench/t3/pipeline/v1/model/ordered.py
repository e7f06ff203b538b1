"""An activity order that is total. Unlike the other designs, it changes decisions on purpose."""

from workbench.t3.pipeline.v1.model.slim import Slim
from workbench.t3.pipeline.v1.payloads import Activity
from workbench.t3.pipeline.v1.requests import OPENING_KINDS, RESOLVING_KINDS, text_field


class Ordered(Slim):
    """Activities keep the order of the log, but a request always precedes its resolution.

    T3 sorts those without a provider's sequence first, however late they came. So an answer
    without one lands before its question, and the question stays open.
    """

    name = "ordered"

    def place(self, activities: list[Activity], activity: Activity) -> int:
        if activity["kind"] in OPENING_KINDS:
            request_id = text_field(activity["payload"], "requestId")
            for index, held in enumerate(activities):
                resolves = held["kind"] in RESOLVING_KINDS
                if resolves and text_field(held["payload"], "requestId") == request_id:
                    return index
        return len(activities)
