"""Every rule must notice when the product skips its work, and when it does the work wrong."""

import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace

import pytest

from workbench import sweep
from workbench.t3.pipeline.background import relay, settlement, startup
from workbench.t3.pipeline.background.polling import Badges, Bootstraps, Repositories, Status
from workbench.t3.pipeline.background.relay import Publisher
from workbench.t3.pipeline.background.settlement import Settlement
from workbench.t3.pipeline.store.database import Statement
from workbench.t3.pipeline.v2 import (
    commands,
    sequences,
    service,
    shell,
    streams,
    stripping,
    timeline,
    upkeep,
    wire,
    writer,
)
from workbench.t3.pipeline.v2.client import Actions, ThreadState
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.streams import ShellStreams, ThreadStreams
from workbench.t3.studies.faults.invariants.rule import RULES
from workbench.t3.studies.faults.invariants.study import IDS

ROWS, LONG_AGO = "visibleTurnItems", "2020-01-01T00:00:00.000Z"


def instead(real, fake):
    """A sabotage: every caller of a function or method gets `fake(real, *arguments)`."""

    def install(monkeypatch):
        def stand_in(*arguments, **named):
            return fake(real, *arguments, **named)

        home, (owner, _, name) = sys.modules[real.__module__], real.__qualname__.rpartition(".")
        if owner:
            monkeypatch.setattr(getattr(home, owner), name, stand_in)
        modules = [vars(m) for key, m in tuple(sys.modules.items()) if key.startswith("workbench.")]
        for names in (*modules, *(rule.designs for rule in RULES.values())):
            for key in [key for key, value in names.items() if value is real]:
                monkeypatch.setitem(names, key, stand_in)

    return install


def skips(real, answer=None):
    return instead(real, lambda *_, **__: answer)


def spoils(real, change):
    """The work costs what it did, and only its answer is wrong."""
    return instead(real, lambda real, *arguments, **named: change(real(*arguments, **named)))


def sets(real, **fields):
    """The same, for an answer that is a record or a list of them."""
    return spoils(real, lambda a: [x | fields for x in a] if isinstance(a, list) else a | fields)


def retries_after(*seconds):
    return lambda monkeypatch: monkeypatch.setattr(Publisher, "retry_seconds", seconds)


def backwards(field):
    return lambda record: record | {field: record[field][::-1]}


def in_projection(change):
    return lambda body: body | {"projection": change(body["projection"])}


def commands_with(**fields):
    return instead(Orchestrator.dispatch, lambda real, self, command: real(self, command | fields))


def stores_stripped(real, db, batch):
    items = {id(e): stripping.strip_item(e.payload) for e in batch if "type" in e.payload}
    return real(db, [replace(e, payload=items.get(id(e), e.payload)) for e in batch])


def drops_messages(real, db, rows, *rest):
    return real(db, (row for row in rows if row["event_type"] != "message.updated"), *rest)


def commits_each_page(real, db, rows, *_):
    return real(db, rows, lambda _: db.driver.executescript("BEGIN"))  # which commits first


def settles_unchecked(_, self, thread):
    command = {"type": "thread.settle", "commandId": thread["id"], "threadId": thread["id"]}
    self.orchestrator.dispatch(command)


def takes_no_lock(real, self, command):
    self.locks[command["threadId"]] = type("Open", (nullcontext,), {"locked": lambda _: False})()
    return real(self, command)


def blanks_badges(real, self, *viewport):
    real(self, *viewport)
    self.shown.update(dict.fromkeys(self.shown.keys() - self.leases.keys() - {126}, ""))


def never_cancels(real, self, *viewport):
    self.leases = dict.fromkeys(self.leases, lambda: None)
    real(self, *viewport)


def forgets_the_link(real, self):
    self._used_link = self.link
    real(self)


def reads_first(real, self):
    relay.awareness(self._db, self.queue[0])
    real(self)


EMPTY_WINDOW = sets(timeline.window_projection, turnItems=[], visibleTurnItems=[], messages=[])
NO_PAGE = skips(wire.history_page, {"items": [], "nextCursor": None})
NO_SNAPSHOT = skips(ThreadStreams.snapshot, {"kind": "snapshot"})
NO_REPLAY = skips(ThreadStreams.replay, [])
NO_SIDEBAR = skips(shell.shell_rows, [])
NO_COMMANDS = skips(Orchestrator.dispatch, 0)
NO_HIGH_WATER = skips(sequences.high_water, 0)
NO_RECOVERY = skips(startup.candidates, {})
NO_CANDIDATES = skips(settlement.candidates, [])
NO_SENDS = skips(relay.post)
WRONG_ORDER = spoils(wire.bounded_snapshot, in_projection(backwards(ROWS)))
OFF_BY_ONE = spoils(sequences.high_water, lambda sequence: sequence and sequence - 1)
WRONG_STATE = sets(relay.awareness, threadTitle="Another thread")

# For each rule: its work left undone, and then one or more ways of doing it wrong.
SABOTAGE = {
    "W1": (EMPTY_WINDOW, WRONG_ORDER),
    "W2": (
        NO_PAGE,
        instead(wire.history_page, lambda real, *a: real(*a) | {"nextCursor": a[2]}),
    ),
    "W3": (
        EMPTY_WINDOW,
        spoils(
            wire._keeping,
            lambda p: p | {"messages": [m for m in p["messages"] if m["id"] != "next"]},
        ),
    ),
    "W4": (NO_PAGE, spoils(wire.older_page, backwards("items"))),
    "W5": (
        skips(ThreadState.merge),
        instead(ThreadState.merge, lambda real, self, page: real(self, backwards("items")(page))),
    ),
    "W6": (NO_SNAPSHOT, sets(wire.bounded_snapshot, historyCursor=None)),
    "W7": (NO_SNAPSHOT, spoils(wire.whole, in_projection(backwards(ROWS)))),
    "W8": (EMPTY_WINDOW, WRONG_ORDER),
    "W9": (
        NO_REPLAY,
        spoils(ThreadStreams.snapshot, in_projection(lambda p: p | {ROWS: p[ROWS][1:]})),
    ),
    "W10": (NO_REPLAY, spoils(ThreadStreams.items_after, lambda items: items[::-1])),
    "W11": (
        instead(stripping.strip_item, lambda _, item: item),
        skips(ThreadStreams._follow),
        EMPTY_WINDOW,
    ),
    "W12": (EMPTY_WINDOW, skips(stripping.indicates_failure, True)),
    "W13": (skips(service._diff, {}), instead(writer.positioned, stores_stripped)),
    "W14": (skips(streams.shell_snapshot, {"projects": []}), sets(shell.shell_rows, id="x")),
    "W15": (NO_SIDEBAR, sets(shell.shell_rows, latestVisibleMessage={"text": "~"})),
    "W16": (skips(ShellStreams.missed, []), sets(shell.shell_rows, status="idle")),
    "W17": (
        NO_COMMANDS,
        skips(commands.dispatch_mode, commands.QUEUE),
        instead(Orchestrator.dispatch, takes_no_lock),
    ),
    "W18": (NO_COMMANDS, commands_with(checkpointId="checkpoint:run-2:thread")),
    "W19": (NO_COMMANDS, instead(Actions._require_ready, lambda _, self, *__: self._fetch())),
    "B1": (NO_HIGH_WATER, OFF_BY_ONE),
    "B2": (
        NO_HIGH_WATER,
        instead(sequences.application_high_water, lambda _, db: sequences.high_water(db)),
    ),
    "B3": (NO_HIGH_WATER, spoils(sequences.high_water, lambda sequence: sequence or 1)),
    "B4": (
        skips(sequences.read_rows, []),
        spoils(sequences.read_rows, lambda rows: (row | {"sequence": 1} for row in rows)),
    ),
    "B5": (NO_RECOVERY, spoils(startup.threads_to_recover, lambda ids: ids[1:])),
    "B6": (NO_RECOVERY, spoils(startup.threads_to_recover, lambda ids: [*ids, "done"])),
    "B7": (skips(upkeep.unreadable, []), skips(upkeep._readers, ["sound"])),
    "B8": (
        instead(upkeep.rebuild, lambda _, db, at: db.value(Statement("SELECT 1"))),
        instead(upkeep.rebuild_from, drops_messages),
        instead(upkeep.rebuild_from, commits_each_page),
    ),
    "B9": (NO_CANDIDATES, sets(settlement.candidates, pendingBackgroundTasks=[])),
    "B10": (NO_CANDIDATES, sets(settlement.candidates, latestRunId="run-1:old")),
    "B11": (skips(Settlement._settle), instead(Settlement._settle, settles_unchecked)),
    "B12": (NO_COMMANDS, commands_with(visitedAt=LONG_AGO)),
    "B13": (NO_COMMANDS, commands_with(visitedAt="2026-06-22T00:00:00.000Z")),
    "B14": (NO_SIDEBAR, spoils(shell._Counts.own, lambda count: count - 1)),
    "B15": (NO_SIDEBAR, sets(shell.shell_rows, pendingBackgroundTasks=[{"taskId": "finished"}])),
    "B16": (NO_SIDEBAR, sets(shell.shell_rows, latestUserMessageAt=LONG_AGO)),
    "B17": (skips(Badges.scroll), instead(Badges.scroll, never_cancels)),
    "B18": (skips(Badges.scroll), instead(Badges.scroll, blanks_badges)),
    "B19": (
        skips(Repositories.local_status, Status("", 0)),
        spoils(Repositories._status, lambda found: (found[0], 0)),
    ),
    "B20": (skips(Repositories.refresh, False), spoils(Repositories.refresh, lambda _: True)),
    "B21": (
        skips(Bootstraps.keep_polling),
        instead(Bootstraps.is_unchanged, lambda _, self, new: len(new) == len(self.current)),
    ),
    "B22": (NO_SENDS, WRONG_STATE),
    "B23": (
        skips(Publisher.is_relevant, False),
        instead(Publisher.is_relevant, lambda _, self, event: event.type.startswith("thread.")),
    ),
    "B24": (skips(Publisher.work), instead(Publisher.work, reads_first)),
    "B25": (NO_SENDS, instead(Publisher.work, forgets_the_link)),
    "B26": (skips(Publisher._wait), retries_after(1, 1, 1, 1, 1), WRONG_STATE),
    "B27": (
        skips(Publisher._reset),
        instead(Publisher._reset, lambda _, self, id: self._waits.pop(id, int)()),
    ),
    "B28": (NO_SENDS, retries_after(1, 2, 4, 8, 16, 3600)),
}
CASES = [
    pytest.param(rule, sabotage, id=f"{rule}-{f'wrong-{n}' if n else 'undone'}")
    for rule, ways in SABOTAGE.items()
    for n, sabotage in enumerate(ways)
]


def test_every_rule_is_sabotaged_both_ways():
    assert tuple(rule for rule, ways in SABOTAGE.items() if len(ways) >= 2) == IDS


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "sabotage"), CASES)
def test_a_rule_does_not_hold_when_its_work_is_undone_or_wrong(monkeypatch, rule, sabotage):
    if rule in ("B19", "B20") and not shutil.which("git"):
        pytest.skip("git is not installed")
    sabotage(monkeypatch)
    results = sweep("invariants", rule=rule, variant="t3")
    assert [row.value for row in results.where(metric="holds").rows] == [0]
