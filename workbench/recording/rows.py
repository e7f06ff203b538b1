"""The rows of one run of a command: its totals, and each test's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from workbench.probes.python.code_counts import CALLS, DEPENDENCY_CALLS, LINES
from workbench.probes.python.collector import METRICS, StatementTotals, merged
from workbench.probes.python.statement_info import StatementInfo
from workbench.probes.sql_trace import abbreviated, by_caller
from workbench.recording.call_sites import with_files
from workbench.recording.code import Counted, no_calls
from workbench.recording.observe import Observed, Side
from workbench.results.metrics import recorded_metric
from workbench.results.row import RECORDED, TESTS, Params, Row
from workbench.sqlite.fingerprint import abbreviate

VARIANT, PHASE = "default", "phase"
_SLACK = {CALLS: 100, DEPENDENCY_CALLS: 2000, "wal_bytes": 16 * 4120}  # the last, for two splits


def unseen_in(run: Observed) -> dict[str, str]:
    of_code = run.code.unseen if run.code else {}
    return run.counts.unseen | {name: why for name, why in of_code.items() if name != LINES}


def rows_of(params: Params, run: Observed, side: Side | None) -> Iterator[Row]:
    """On one side of a comparison the totals leave out the tests, or a new one would raise them."""
    parts, tests = run.counts.parts, run.counts.tests
    named = with_files(parts, side.root) if side else run.at_sites
    names = {_key(old): new.statement for old, new in zip(parts, named, strict=True)}
    calls = run.code.total if run.code else {}
    for (test, is_body), own in tests.items():
        own = [replace(each, statement=names[_key(each)]) for each in own]
        own_calls = run.code.tests.get((test, is_body), no_calls()) if run.code else {}
        at = {**params, "test": test, **({} if is_body else {PHASE: "setup"})}
        yield from _rows(TESTS, at, own, own_calls, run)
        if side:
            named += map(_taken_away, own)
            # Outside the tests, libraries are busy finding them.
            calls = {CALLS: calls[CALLS] - own_calls[CALLS]} if calls else {}
    yield from _rows(RECORDED, params, named, calls, run)


def _key(part: StatementTotals) -> tuple[str, str]:
    return part.statement.fingerprint, part.statement.caller


def _taken_away(part: StatementTotals) -> StatementTotals:
    statement: StatementInfo = part.statement
    return StatementTotals(statement, *(-getattr(part, metric) for metric in METRICS))


def _rows(
    study: str,
    params: Params,
    parts: Iterable[StatementTotals],
    calls: Counted,
    run: Observed,
) -> Iterator[Row]:
    totals, unseen, has_failed = merged(parts), unseen_in(run), run.status != 0
    plans = {abbreviate(each.statement.fingerprint): each.statement.plan for each in totals}
    for name in (*METRICS, *calls):
        identity = study, VARIANT, params, recorded_metric(name)
        if name in unseen:
            yield Row.of(*identity, None)
        elif name in calls:
            row = Row.of(*identity, calls[name].total(), calls[name])
            yield replace(row, slack=_SLACK[name], partial=has_failed)
        else:
            causes = abbreviated(
                {each.statement.fingerprint: getattr(each, name) for each in totals}
            )
            row = Row.of(*identity, sum(causes.values()), causes, by_caller(totals, name), plans)
            is_partial = has_failed or name in run.counts.partial
            yield replace(row, slack=_SLACK.get(name, 0), partial=is_partial)
