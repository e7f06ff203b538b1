"""How a provider's text deltas become events: one each, or held back and stored together."""

from dataclasses import dataclass

from workbench.t3.pipeline.transport.javascript import utf16_length


@dataclass(frozen=True)
class Delivery:
    name: str
    hold_units: int  # text is stored once more than this many UTF-16 units are waiting


STREAMING = Delivery("streaming", 0)
BUFFERED = Delivery("buffered", 24_000)

DELIVERIES = {each.name: each for each in (STREAMING, BUFFERED)}


class HeldText:
    """One message's unstored text. Both methods return what to store now, which may be nothing."""

    def __init__(self, delivery: Delivery) -> None:
        self._limit = delivery.hold_units
        self._deltas: list[str] = []
        self._units = 0

    def add(self, delta: str) -> str:
        self._deltas.append(delta)
        self._units += utf16_length(delta)
        return self.release() if self._units > self._limit else ""

    def release(self) -> str:
        """Call when the message or its turn ends, or when a request opens."""
        text = "".join(self._deltas)
        self._deltas, self._units = [], 0
        return text
