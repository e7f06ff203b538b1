"""What a program wastes, ranked by the work that a fix could save."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from workbench.base.text import counted, show, some
from workbench.probes.python.collector import StatementTotals, merged
from workbench.probes.python.counts_file import Counts
from workbench.recording.visits import STEPS_PER_PAGE, Fault, needless_visits
from workbench.results.waste import Holder, Waste
from workbench.sqlite.fingerprint import abbreviate
from workbench.sqlite.statements import DATE_FUNCTIONS
from workbench.sqlite.text import mentions

# About what each takes in time, in VM steps, so that findings of any kind can be ranked.
_STEPS_PER_CALL, _STEPS_PER_COMMIT, _BYTES_PER_STEP, _NS_PER_STEP = 200, 2000, 10, 25
_LEAST_SAVING, _LEAST_SHARE, _MOST_FINDINGS, _MOST_NAMED = 4000, 0.02, 10, 3
_LEAST_IN_A_LOOP, _LEAST_REPEATS, _MOST_ROWS_OF_A_LOOKUP = 100, 50, 5
_LEAST_COMMITS, _LEAST_IN_ONE_CALL = 50, 10
_LEAST_IDLE_HOLDS, _LONG_IDLE_NS, _BLAMED_HOLD_NS = 3, 2 * 10**9, 20 * 10**6
_LARGEST = ("longest_", "unbroken_", "per_row_", "file")  # the other signs add up
_OF_THE_SCHEMA = re.compile(r"\b(sqlite_(temp_)?(master|schema)\b|pragma_\w+\()", re.IGNORECASE)
_NEW_EACH_TIME = ("random", "randomblob", "last_insert_rowid", "changes", *DATE_FUNCTIONS)


@dataclass
class _Line:
    """One statement, as one line of the program ran it."""

    totals: StatementTotals
    signs: Counter[str] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return abbreviate(self.totals.statement.fingerprint)

    @property
    def work(self) -> int:
        own = self.totals
        steps = own.vm_steps + own.pages_touched * STEPS_PER_PAGE + own.wal_bytes // _BYTES_PER_STEP
        return steps + own.statements * _STEPS_PER_CALL + own.commits * _STEPS_PER_COMMIT


def waste_in(
    counts: Counts, sited: Sequence[StatementTotals]
) -> tuple[tuple[Waste, ...], tuple[Holder, ...]]:
    """The findings, and who held write transactions. `sited` are its parts, at their call sites."""
    lines = _lines(sited)
    return _findings(counts, lines), _holders(lines)


def _findings(counts: Counts, lines: Sequence[_Line]) -> tuple[Waste, ...]:
    least = max(_LEAST_SAVING, _LEAST_SHARE * sum(each.work for each in lines))
    found = [(line.totals, fault) for line in lines for fault in _habits(line)]
    found += _locks(lines)
    for whole in merged(each.totals for each in lines):
        fingerprint, work = whole.statement.fingerprint, whole.vm_steps
        if work + whole.pages_touched * STEPS_PER_PAGE >= least and _is_of_tables(fingerprint):
            own = (each.signs for each in lines if each.totals.statement.fingerprint == fingerprint)
            about = counts.costliest.get(fingerprint), counts.triggers.get(fingerprint, {})
            found += ((whole, each) for each in needless_visits(whole, sum(own, Counter()), *about))
    # One fault may show in several statements or lines, and then has the same advice.
    groups: defaultdict[object, list[tuple[StatementTotals, Fault]]] = defaultdict(list)
    indexes = sorted((f.same_as for _, f in found if "index" in f.evidence), key=len, reverse=True)
    for totals, fault in sorted(found, key=lambda e: (-len(e[1].same_as), -e[1].saving)):
        key = fault.same_as or totals.statement.fingerprint
        if "index" in fault.evidence:  # a longer one that starts with its keys serves it too
            start = f" ON {key.partition(' ON ')[2].removesuffix(')')}, "
            key = next((each for each in indexes if start in each), key)
        groups["index" if "index" in fault.evidence else fault.cause, key].append((totals, fault))
    savings = {key: sum(fault.saving for _, fault in own) for key, own in groups.items()}
    ranked = sorted((key for key in groups if savings[key] >= least), key=lambda k: -savings[k])
    return tuple(_waste(groups[key], savings[key]) for key in ranked[:_MOST_FINDINGS])


def _holders(lines: Sequence[_Line]) -> tuple[Holder, ...]:
    holders = (
        Holder(
            each.name,
            each.totals.statement.caller,
            *(each.signs[name] for name in ("transactions", "held_ns", "longest_hold_ns")),
        )
        for each in lines
        if each.signs["transactions"]
    )
    return tuple(sorted(holders, key=lambda each: -each.longest_ns))


def _lines(parts: Sequence[StatementTotals]) -> list[_Line]:
    lines: dict[tuple[str, str], _Line] = {}
    for part in parts:
        key = part.statement.fingerprint, part.statement.caller
        line = lines.setdefault(key, _Line(StatementTotals(part.statement)))
        line.totals.add(part)
        if part.signs["per_row_calls"] > line.signs["per_row_calls"]:
            line.totals.loops_over = part.loops_over
        for name, value in filter(itemgetter(1), part.signs.items()):
            old = line.signs[name]
            line.signs[name] = max(old, value) if name.startswith(_LARGEST) else old + value
    return list(lines.values())


def _waste(group: Sequence[tuple[StatementTotals, Fault]], saving: int) -> Waste:
    (totals, fault), others = group[0], [each.statement for each, _ in group[1:]]
    evidence = {
        "statement": abbreviate(totals.statement.fingerprint),
        "caller": totals.statement.caller,
        "calls": totals.statements,
        **fault.evidence,
        "work_at_stake": saving,
    }
    callers = sorted({each.caller for each in others} - {"", totals.statement.caller})
    if names := sorted({abbreviate(e.fingerprint) for e in others} - {evidence["statement"]}):
        evidence["other_statements"] = names
    also = f" There is more of it from {some(callers, _MOST_NAMED)}." if callers else ""
    return Waste(fault.cause, fault.summary + also, fault.advice, evidence)


def _is_of_tables(sql: str) -> bool:
    """Libraries look at the schema, and that is not the program's to mend."""
    return not _OF_THE_SCHEMA.search(sql)


def _habits(line: _Line) -> Iterator[Fault]:
    totals, signs, calls = line.totals, line.signs, line.totals.statements
    sql, commits = totals.statement.fingerprint, signs["unbroken_commits"]
    is_one_call = commits >= _LEAST_IN_ONE_CALL and totals.commits >= _LEAST_IN_ONE_CALL * calls
    if commits >= _LEAST_COMMITS or is_one_call:
        how = " Outside a transaction, `executemany` commits each row." if is_one_call else ""
        yield Fault(
            "commit-per-row",
            f"{counted(totals.commits, 'commit')} in {counted(calls, 'call')}, each of a row or "
            f"a few, wrote {show(totals.wal_bytes, 'bytes')}. Every commit writes its pages "
            f"again, and may wait for the disk.{how}",
            "Make one transaction of the batch, or of every thousand rows: `BEGIN` before the "
            "loop, and its only `COMMIT` after it. A crash then loses that batch, and other "
            "connections see none of it until the end.",
            totals.commits * _STEPS_PER_COMMIT + totals.wal_bytes // _BYTES_PER_STEP,
            {"commits": totals.commits, "wal_bytes": totals.wal_bytes},
        )
    repeats, per_row = signs["repeats"], signs["per_row_calls"]
    is_frequent = per_row or calls >= min(_LEAST_REPEATS, _LEAST_IN_A_LOOP)
    if not (is_frequent and _is_of_tables(sql) and mentions(sql, "FROM")):
        return
    is_repeated = repeats >= max(_LEAST_REPEATS, calls / 2)
    if is_repeated and not any(mentions(sql, name) for name in _NEW_EACH_TIME):
        yield Fault(
            "repeated-read",
            f"{repeats:,} of its {counted(calls, 'call')} repeated an earlier one, with the same "
            "values and nothing written in between.",
            "Read it once, outside the loop, or keep its answer until the next write.",
            line.work * repeats // calls,
            {"repeats": repeats},
        )
    elif per_row or (
        signs["unbroken_calls"] >= _LEAST_IN_A_LOOP
        and totals.rows_read <= _MOST_ROWS_OF_A_LOOKUP * calls
        and not mentions(sql, "OFFSET")
    ):
        parent = abbreviate(totals.loops_over)
        of_rows = f", up to {per_row:,} for the rows of one `{parent}`" if per_row else ""
        yield Fault(
            "lookups-in-a-loop",
            f"A query per row or item (N+1): it ran {calls:,} times in a loop{of_rows}.",
            "Fetch them together, with a `JOIN` or one `IN (…)`. In an ORM, load the relation "
            "eagerly.",
            calls * _STEPS_PER_CALL,
            {"loops_over": parent} if per_row else {},
            totals.loops_over or totals.statement.caller,
        )


def _locks(lines: Sequence[_Line]) -> Iterator[tuple[StatementTotals, Fault]]:
    files: defaultdict[int, list[_Line]] = defaultdict(list)
    for line in lines:
        files[line.signs["file"]].append(line)
        if refused := line.signs["upgrades_refused"]:
            fault = Fault(
                "read-then-write",
                f'It failed {counted(refused, "time")} with "database is locked", in a deferred '
                "transaction that had already read. Such a write cannot wait for another "
                "writer, whatever the busy timeout.",
                "Start that transaction with `BEGIN IMMEDIATE`, and finish any open query first.",
                _lost(refused),
                {"failed": refused},
            )
            yield line.totals, fault
    for own in (own for file, own in files.items() if file):
        holder = max(own, key=_blame)
        if held := _held(holder, own):
            yield holder.totals, held
        elif failures := sum(each.signs["locked_out"] for each in own):
            victim = max(own, key=lambda each: each.signs["locked_out"])
            fault = Fault(
                "locked-out",
                f'{counted(failures, "statement")} failed with "database is locked", and no write '
                "transaction that was seen was long.",
                "Set a busy timeout. Unless the file is in WAL mode, an open query blocks writers "
                "too: finish it, or use `PRAGMA journal_mode = WAL`.",
                _lost(failures) if failures >= _LEAST_IDLE_HOLDS else 0,
                {"failed": failures},
            )
            yield victim.totals, fault


def _blame(line: _Line) -> tuple[int, int]:
    """One that waited for the lock only seems to have held it."""
    signs = line.signs
    return signs["longest_idle_ns"] // _BLAMED_HOLD_NS, signs["held_ns"] - signs["waited_ns"]


def _held(holder: _Line, on_its_file: Sequence[_Line]) -> Fault | None:
    signs, longest = holder.signs, holder.signs["longest_hold_ns"]
    failures = sum(each.signs["locked_out"] for each in on_its_file)
    waits = sum(each.signs["waits"] for each in on_its_file) if signs["idle_holds"] else 0
    is_habitual = signs["idle_holds"] >= _LEAST_IDLE_HOLDS
    is_long = signs["idle_holds"] and (waits or signs["longest_idle_ns"] >= _LONG_IDLE_NS)
    if not (is_habitual or is_long or (failures and longest >= _BLAMED_HOLD_NS)):
        return None
    victims = [
        {
            "statement": each.name,
            "caller": each.totals.statement.caller,
            "failed": each.signs["locked_out"],
            "waited": each.signs["waits"],
        }
        for each in sorted(on_its_file, key=lambda each: -each.signs["locked_out"])
        if each.signs["locked_out"] or (waits and each.signs["waits"])
    ]
    said = "No other writer met it in this run."
    if victims:
        fate = f'failed {counted(failures, "time")} with "database is locked"'
        first = victims[0]
        said = f"`{first['statement']}`, from {first['caller']}, {fate if failures else 'waited'}."
    is_idle = signs["longest_idle_ns"] >= longest / 2
    idle = f", of which {show(signs['longest_idle_ns'], 'ns')} ran no SQL" if is_idle else ""
    return Fault(
        "lock-held",
        f"The transaction that it opens held the write lock for up to {show(longest, 'ns')}{idle}. "
        + said,
        "Do the slow work first, and then write and commit at once."
        if is_idle
        else "Commit in smaller batches, so that other writers get their turn.",
        signs["held_ns"] // _NS_PER_STEP + _lost(failures),
        {"transactions": signs["transactions"], "longest_hold_ns": longest, "victims": victims},
    )


def _lost(failures: int) -> int:
    """A failed write is lost work, and counts as a tenth of a second."""
    return failures * 10**8 // _NS_PER_STEP
