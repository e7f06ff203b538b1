"""Rules about publishing to the relay, over HTTP to one that can be made to fail."""

from dataclasses import replace
from itertools import pairwise

from workbench.t3.measuring import naive
from workbench.t3.measuring.bench import Bench
from workbench.t3.measuring.readings import traced
from workbench.t3.pipeline.background.relay import Link, Publisher, post
from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.studies.faults.invariants.rule import RuleResult, rule
from workbench.t3.workloads.installs import loopback_relay

Design = type[Publisher]
_HOUR = 3600


class Scene:
    """A running thread, its publisher and the relay."""

    def __init__(self, bench: Bench, design: Design = Publisher) -> None:
        self.clock, self.author = bench.clock, bench.author()
        self._thread, self._run = self.author.thread(), self.author.run(1, "running")
        self.store = bench.store([self._thread, self._run])
        self.relay = bench.enter_context(loopback_relay(bench.clock))
        self.during_send: list[str] = []  # titles that are set while the next send is under way
        self.publisher = design(self.store, bench.clock.timer, self.relay.link, self._send)

    def rename(self, title: str, then_wait: float | None = 0) -> None:
        self.store.write([self.author.update(self._thread, "thread.metadata-updated", title=title)])
        if then_wait is not None:
            self.clock.advance(then_wait)

    @property
    def titles(self) -> list[str]:
        return self.sent("threadTitle")

    def sent(self, field: str) -> list[str]:
        return [(state or {}).get(field, "") for _, state in self.relay.requests]

    def fail_run(self) -> None:
        self.store.write([self.author.update(self._run, status="failed")])
        self.clock.advance(0)

    def _send(self, link: Link, thread_id: str, state: Json | None) -> None:
        while self.during_send:
            self.rename(self.during_send.pop(0), None)
        post(link, thread_id, state)


@rule("B22", "queue_depth", Publisher, earlier=naive.QueuesEveryChange)
def one_pending(bench: Bench, design: Design) -> RuleResult:
    """A thread waits in the relay's queue only once. If it changes while being sent, it is sent
    once more."""
    scene = Scene(bench, design)
    for number in range(100):
        scene.rename(str(number), None)
    depth, scene.during_send = len(scene.publisher.queue), ["during", "last"]
    bench.clock.advance(_HOUR)
    return depth == 1 and scene.titles == ["99", "last"], depth


@rule("B23", "enqueues", Publisher, earlier=naive.HearsEverything)
def transcript_is_silent(bench: Bench, design: Design) -> RuleResult:
    """None of 10,000 events of conversation is queued for the relay. Changes to a turn's state or
    a thread's details are."""
    scene, enqueues = Scene(bench, design), 0
    text = scene.author.message("m", "assistant", "Hm."), scene.author.item("i", "reasoning")
    for event in text * 5000:
        scene.store.publish(event)
        enqueues += len(scene.publisher.queue)
        scene.publisher.queue.clear()
    bench.clock.timers.clear()
    scene.rename("Heard")
    scene.fail_run()
    heard = scene.titles == ["Heard"] * 2 and scene.sent("phase") == ["running", "failed"]
    return enqueues == 0 and heard, enqueues


@rule("B24", "statements")
def configuration_first(bench: Bench, _: None) -> RuleResult:
    """While the relay is switched off, its worker reads nothing."""
    scene = Scene(bench)
    scene.publisher.link = None
    scene.rename("Unheard", None)
    statements = traced(scene.store.db, lambda: bench.clock.advance(_HOUR)).statements
    scene.publisher.link = scene.relay.link  # a worker that never works would read nothing too
    scene.rename("Heard")
    return statements == 0 and scene.titles == ["Heard"], statements


@rule("B25", "publications_missed")
def relinking(bench: Bench, _: None) -> RuleResult:
    """An unchanged state is not sent twice, unless the connection has changed in between."""
    scene = Scene(bench)
    scene.rename("Same")
    scene.rename("Same")
    sent_once = scene.titles == ["Same"]
    scene.publisher.link = replace(scene.relay.link, credential="renewed")
    scene.rename("Same")
    missed = max(2 - len(scene.titles), 0)
    scene.rename("Changed")
    return sent_once and scene.titles == ["Same", "Same", "Changed"], missed


@rule("B26", "retries_missed", Publisher, earlier=naive.NeverRetries)
def retries(bench: Bench, design: Design) -> RuleResult:
    """A failed send is tried five more times, after 1, 2, 4, 8 and 16 seconds."""
    scene = Scene(bench, design)
    scene.relay.is_down = True
    scene.rename("Lost", _HOUR)
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(scene.relay.requests)]
    return gaps == [1, 2, 4, 8, 16] and scene.titles == ["Lost"] * 6, 5 - len(gaps)


@rule("B27", "stale_retries")
def retries_reset(bench: Bench, _: None) -> RuleResult:
    """An event that the relay cares about restarts the retries. Success, or disconnecting the
    relay, cancels them."""
    scene = Scene(bench)
    scene.relay.is_down = True
    scene.rename("Old", 4)
    scene.rename("New", 1)
    scene.relay.is_down = False
    bench.clock.advance(2)
    stale = len(bench.clock.timers)
    scene.relay.is_down = True
    scene.rename("Unlinked")
    scene.publisher.link = None
    bench.clock.advance(1)
    stale += len(bench.clock.timers)
    return stale == 0 and scene.titles == ["Old"] * 3 + ["New"] * 3 + ["Unlinked"], stale


@rule("B28", "outage_requests")
def silence(bench: Bench, _: None) -> RuleResult:
    """Once the retries are spent, nothing is sent until the next event that the relay cares
    about."""
    scene = Scene(bench)
    scene.relay.is_down = True
    scene.rename("Lost", 24 * _HOUR)
    requests, scene.relay.is_down = len(scene.titles), False
    scene.rename("Back")
    return requests == 6 and scene.titles == ["Lost"] * 6 + ["Back"], requests
