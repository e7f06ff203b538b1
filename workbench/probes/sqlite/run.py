"""One call of a statement, while it runs."""

from workbench.probes.sqlite.sink import Sink, Tally


class Run:
    """With no shape, it is work that is not counted."""

    __slots__ = ("rows", "shape", "tallies")

    def __init__(self, shape: str) -> None:
        self.shape, self.rows = shape, 0
        self.tallies: dict[Sink, Tally] = {}


UNCOUNTED = Run("")
