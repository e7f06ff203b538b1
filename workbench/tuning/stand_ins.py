"""What answers in a replay for the clock, for chance and for the program's own functions."""

from collections.abc import Callable
from random import Random

from workbench.programs.replica import Replica
from workbench.tuning.meter import Tally


class StandIns:
    """Each notes itself on the statement that is running."""

    def __init__(self, running: Callable[[], Tally]) -> None:
        self._running = running
        self._chance: dict[int, Random] = {}
        self.recorded_ms = 0

    def install(self, replica: Replica) -> None:
        replica.db.create_function("random", 0, self._random)
        replica.db.create_function("randomblob", 1, self._random_blob)
        replica.called = self._called

    def now_ms(self) -> int:
        self._running().stand_ins.add("the recorded time for the clock")
        return self.recorded_ms

    def _called(self, name: str, is_known: bool) -> None:
        tally = self._running()
        tally.stand_ins.add(f"recorded answers for {name}()")
        tally.is_guessed |= not is_known

    def _random(self) -> int:
        return self._seeded("random").getrandbits(64) - 2**63

    def _random_blob(self, size: object) -> bytes:
        wanted = int(size) if isinstance(size, int | float) else 1
        return self._seeded("randomblob").randbytes(max(wanted, 1))

    def _seeded(self, name: str) -> Random:
        """A stream for each statement, so that one whose plan changes disturbs no other."""
        tally = self._running()
        tally.stand_ins.add(f"seeded values for {name}()")
        tally.is_random = True
        if tally.number not in self._chance:
            self._chance[tally.number] = Random(tally.number)
        return self._chance[tally.number]
