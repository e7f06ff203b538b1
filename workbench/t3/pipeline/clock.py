"""Time and ids come from outside, so that a run can be repeated byte for byte."""

import asyncio
import random
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count

Clock = Callable[[], datetime]
NewId = Callable[[], str]
Cancel = Callable[[], object]
Timer = Callable[[float, Callable[[], object]], Cancel]  # runs something after so many seconds


def wall_clock() -> datetime:
    return datetime.now(UTC)


def loop_timer(seconds: float, work: Callable[[], object]) -> Cancel:
    return asyncio.get_running_loop().call_later(seconds, work).cancel


class ManualClock:
    """Stands still until advanced, and then fires its timers in order."""

    def __init__(self, start: str = "2026-03-01T12:00:00.000Z") -> None:
        self.now = datetime.fromisoformat(start)
        self.timers: dict[tuple[datetime, int], Callable[[], object]] = {}
        self._numbers = count()

    def __call__(self) -> datetime:
        return self.now

    def timer(self, seconds: float, work: Callable[[], object]) -> Cancel:
        key = self.now + timedelta(seconds=seconds), next(self._numbers)
        self.timers[key] = work
        return lambda: self.timers.pop(key, None)

    def advance(self, seconds: float) -> None:
        until = self.now + timedelta(seconds=seconds)
        while self.timers and (due := min(self.timers))[0] <= until:
            self.now = due[0]
            self.timers.pop(due)()
        self.now = until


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
