"""Time and ids come from outside, so that a run can be repeated byte for byte."""

import random
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], datetime]
NewId = Callable[[], str]


def wall_clock() -> datetime:
    return datetime.now(UTC)


class ManualClock:
    """Stands still until advanced."""

    def __init__(self, start: str = "2026-03-01T12:00:00.000Z") -> None:
        self.now = datetime.fromisoformat(start)

    def __call__(self) -> datetime:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += timedelta(seconds=seconds)


def timestamp(moment: datetime) -> str:
    """T3's format, which sorts as text: `2026-03-02T09:00:01.000Z`."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_timestamp(text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def random_id() -> str:
    return str(uuid.uuid4())


def seeded_ids(seed: object) -> NewId:
    bits = random.Random(f"ids:{seed}").getrandbits

    def new_id() -> str:
        digits = f"{bits(120):030x}"  # the `uuid` module takes four times as long
        return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"

    return new_id
