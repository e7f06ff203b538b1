"""What does a server do in an hour when nobody is using it, or when what it calls is down?"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from workbench.experiment.study import Parameter, Point, Reading, Study, View
from workbench.probes.sql import record_sql
from workbench.results.metrics import counts
from workbench.t3.measuring import naive
from workbench.t3.measuring.readings import sql_readings
from workbench.t3.measuring.scratch import NotMeasured, Scratch, WatchedGit, loopback_relay
from workbench.t3.pipeline.background.polling import Bootstraps, Repositories
from workbench.t3.pipeline.background.relay import Publisher
from workbench.t3.pipeline.background.settlement import Settlement, candidates
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.workloads.fixtures_v2 import finished_threads, plain_thread

_MINUTES = 60


class Design(NamedTuple):
    name: str
    candidates: Callable[[Database], list[Json]]
    publisher: type[Publisher]
    bootstraps: type[Bootstraps]
    repositories: type[Repositories]


def measure(point: Point[Design]) -> Iterator[Reading]:
    design, outage, git = point.variant, point["scenario"] == "outage", None
    with Scratch(point.scratch) as scratch:
        clock, author, heard = scratch.clock, scratch.author(), list[object]()
        store = scratch.store(
            finished_threads(point["archived_threads"], 10, 1), plain_thread("thread", 10)
        )
        relay = scratch.enter_context(loopback_relay(clock))
        relay.is_down = outage
        design.publisher(store, clock.timer, relay.link)
        with suppress(NotMeasured):
            git = WatchedGit(scratch, design.repositories) if outage else None
        if git:
            git.remote.rename(scratch.folder / "away")
        with record_sql(store.db.driver) as trace:
            Settlement(Orchestrator(store), read=design.candidates).every_minute(clock.timer)
            design.bootstraps(lambda: [{"id": "other"}], heard.append).keep_polling(clock.timer)
            if outage:
                store.write([author.run(2, "running")])
            for minute in range(_MINUTES):
                if outage:
                    store.write([author.item("progress", "reasoning", text=str(minute))])
                if git:
                    git.repositories.refresh(git.clone)
                clock.advance(60)
    yield from sql_readings(trace, {})
    yield Reading("notifications", len(heard))
    yield Reading("relay_requests", len(relay.requests))
    if outage:
        yield Reading("git_fetches", git.fetches if git else None)
        yield Reading("git_warnings", len(git.warnings) if git else None)


STUDY = Study(
    name="background",
    question="What does an idle server do?",
    parameters=(
        Parameter(
            "archived_threads",
            (4, 16, 64),
            (4, 16, 64, 600),
            about="beside one in use",
            most=10_000,
        ),
        Parameter("scenario", ("idle", "outage"), about="for an hour", closed=True),
    ),
    variants=(
        Design("t3", candidates, Publisher, Bootstraps, Repositories),
        Design(
            "naive",
            naive.settlement_candidates,
            naive.EarlierPublisher,
            naive.FreshListEachPoll,
            naive.EveryReaderWarns,
        ),
    ),
    metrics=counts("scans notifications relay_requests git_fetches git_warnings"),
    measure=measure,
    method=(
        "An hour on the injected clock: settlement sweeps each minute, and a client polls for "
        "servers every two seconds. In the outage the relay and the Git remote are down, while "
        "one run reports progress and Git is asked for fresh refs each minute."
    ),
    views=(
        View(
            ("rows_read", "vm_steps"),
            "archived_threads",
            "Once a minute, it looks for threads to mark as done.",
            hold={"scenario": "idle"},
            finding=(
                "In an idle hour beside {archived_threads} archived threads, T3 reads "
                "{rows_read[t3]} rows. A naive server reads {rows_read[naive]}.",
            ),
        ),
        View(
            ("relay_requests", "git_warnings"),
            along="scenario",
            about="The Git remote is down for that hour too.",
            hold={"scenario": "outage"},
            finding=(
                "While its notification relay is down for an hour, T3 tries it "
                "{relay_requests[t3]} times. A naive server tries {relay_requests[naive]} times.",
            ),
        ),
    ),
)
