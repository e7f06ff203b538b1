"""What findings need to know of one connection's statements, beyond their counts."""

from ctypes import byref, c_uint, c_void_p

from workbench.probes.python import library as c
from workbench.probes.python.collector import Collector
from workbench.probes.python.statement_info import Ask
from workbench.probes.python.watch import Run, Watch
from workbench.sqlite.text import NOTHING, tokens

_PLAIN = frozenset((type(None), int, bool, float, str, bytes))  # whose hash runs nobody's code
_MOST_READS, COSTLY_STEPS = 4096, 300
_TRIGGER = "-- TRIGGER "
_QUERIES = ("SELE", "WITH", "INSE", "REPL", "UPDA", "DELE")
_SCHEMA = "SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid"


class Signs:
    def __init__(
        self, watch: Watch, library: c.Library, handle: c_void_p, collector: Collector
    ) -> None:
        self._watch, self._library, self._handle = watch, library, handle
        self.collector = collector
        self.work = [0, 0]  # pages, and the steps of statements that SQLite ran for another
        self._trigger: tuple[Run, str, list[int]] | None = None
        self._reads: set[int] = set()  # hashes of those since the last change, with their values
        self._repeat: Run | None = None
        self._version = 0
        self.costly: list[tuple[Run, int, int]] = []  # with steps and offset, until `describe`

    def reading(self, run: Run) -> None:
        values = tuple(run.values.values()) if type(run.values) is dict else run.values
        if type(values) in (tuple, list) and _PLAIN.issuperset(map(type, values)):
            if (key := hash((run.sql, *values))) in self._reads:
                self._repeat = run
            elif len(self._reads) < _MOST_READS:
                self._reads.add(key)

    def writing(self) -> None:
        self._reads.clear()

    def announced(self, run: Run, text: str) -> None:
        """SQLite names each trigger as it starts. What follows is that trigger's, until the end."""
        if text.startswith(_TRIGGER):
            self._leave_trigger()
            self._trigger = run, text.removeprefix(_TRIGGER), self.work.copy()

    def inner_ended(self, run: Run, statement: int, steps: int) -> None:
        self.work[1] += steps
        if steps >= COSTLY_STEPS:
            self._count_scanned(run, statement)

    def ended(self, run: Run, steps: int, rows_changed: int) -> None:
        has_triggers = self._trigger is not None
        if has_triggers:
            self._leave_trigger()
        if rows_changed:
            self._add(run, "rows_changed", rows_changed)
        if run is self._repeat:
            self._check_repeat(run)
        if steps >= COSTLY_STEPS:
            self._count_scanned(run, run.statement)
        steps += self.work[1]
        self.work[1] = 0
        if (steps >= COSTLY_STEPS or has_triggers) and is_costliest(run, steps, self.collector):
            has_limit = "LIMIT" in run.shape.upper()
            offset = offset_in(self._library.sql_with_values(run.statement)) if has_limit else 0
            self.costly.append((run, steps, offset))

    def describe(self) -> None:
        """Give the collector the schema that the costly statements ran on."""
        # A read would give a transaction its snapshot earlier than the program does.
        if self._library.is_autocommit(self._handle) or self._library.state(self._handle, b"main"):
            costly, self.costly, schema = self.costly, [], schema_by(self._watch.ask)
            for run, steps, offset in costly:
                self.collector.costly(run.statement_for(self.collector), steps, offset, schema)

    def _check_repeat(self, run: Run) -> None:
        """Another connection may have changed the file meanwhile."""
        version = c_uint()
        self._library.file_control(self._handle, b"main", c.DATA_VERSION, byref(version))
        if version.value == self._version:
            self._add(run, "repeats", 1)
        else:
            self._reads.clear()
        self._repeat, self._version = None, version.value

    def _count_scanned(self, run: Run, statement: int) -> None:
        self._add(run, "scanned_rows", self._library.statement_status(statement, c.SCAN_STEPS, 1))

    def _leave_trigger(self) -> None:
        if self._trigger:
            (run, name, before), self._trigger = self._trigger, None
            pages, steps = (now - then for now, then in zip(self.work, before, strict=True))
            self.collector.triggered(run.statement_for(self.collector), name, pages, steps)

    def _add(self, run: Run, sign: str, amount: int) -> None:
        self.collector.add(run.statement_for(self.collector), sign, amount)


def is_costliest(run: Run, steps: int, collector: Collector) -> bool:
    """Whether a query took twice the steps of any call of it so far."""
    if run.shape[:4].upper() not in _QUERIES or steps <= 2 * collector.costliest.get(run.shape, 0):
        return False
    collector.costliest[run.shape] = steps
    return True


def schema_by(ask: Ask) -> list[str]:
    """It waits for no lock."""
    ((timeout,),) = ask("PRAGMA busy_timeout") or [["0"]]
    try:
        ask("PRAGMA busy_timeout = 0")
        return [sql for (sql,) in ask(_SCHEMA) or ()]
    finally:
        ask(f"PRAGMA busy_timeout = {timeout}")


def offset_in(sql: str) -> int:
    """The largest that is written out."""
    given, earlier, before = [], NOTHING, NOTHING
    for token in tokens(sql):
        if before.syntax == "OFFSET":
            given.append(token.text)
        elif (earlier.syntax, token.syntax) == ("LIMIT", ","):
            given.append(before.text)
        earlier, before = before, token
    numbers = (each.strip("'").removesuffix(".0") for each in given)
    return max((int(each) for each in numbers if each.isdecimal() and len(each) < 19), default=0)
