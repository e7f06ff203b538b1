"""Commands that decide where a thread shows: archived, settled, snoozed or pinned."""

from workbench.t3.pipeline.clock import parse_timestamp
from workbench.t3.pipeline.refusals import Blocked
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.commands.decision import Decision, require
from workbench.t3.pipeline.v1.commands.questions import dismissal
from workbench.t3.pipeline.v1.requests import is_async_question, open_requests


def archive(d: Decision) -> list[Event]:
    d.require_unarchived()
    return [d.change("thread.archived", archivedAt=d.at)]


def unarchive(d: Decision) -> list[Event]:
    require(d.thread["archivedAt"], "the thread is not archived")
    return [d.change("thread.unarchived")]


def settle(d: Decision) -> list[Event]:
    d.require_unarchived()
    return _settle(d, d.at, may_dismiss=True)


def auto_settle(d: Decision) -> list[Event]:
    d.require_unarchived()
    require(d.thread["settledOverride"] is None, "the thread was settled or unsettled already")
    require(not d.thread.get("autoSettleDisabledAt"), "auto-settle is off for the thread")
    return _settle(d, d["settledAt"], may_dismiss=False)


def _settle(d: Decision, settled_at: str, *, may_dismiss: bool) -> list[Event]:
    thread, requests = d.thread, open_requests(d.thread["activities"])
    if d.is_live:
        raise Blocked("the thread's session is live")
    if any(not (may_dismiss and is_async_question(each)) for each in requests.values()):
        raise Blocked("the thread has an open request")
    if d.is_queued:
        raise Blocked("the thread has a queued prompt")
    earlier = thread["settledOverride"] == "settled" and thread["settledAt"]
    return [
        d.change("thread.settled", repeated=earlier, settledAt=earlier or settled_at),
        *(
            dismissal(d, f"settle:{d['commandId']}:{request_id}", request)
            for request_id, request in requests.items()
        ),
        *([d.change("thread.unpinned")] if thread["pinnedAt"] else []),
        *d.end_snooze("user"),
    ]


def unsettle(d: Decision) -> list[Event]:
    d.require_unarchived()
    repeated = d.thread["settledOverride"] == "active"
    return [d.change("thread.unsettled", repeated=repeated, reason="user")]


def set_auto_settle(d: Decision) -> list[Event]:
    d.require_unarchived()
    earlier = d.thread.get("autoSettleDisabledAt")
    disabled_at = None if d["enabled"] else earlier or d.at
    repeated = disabled_at == earlier
    return [d.change("thread.auto-settle-set", repeated=repeated, autoSettleDisabledAt=disabled_at)]


def snooze(d: Decision) -> list[Event]:
    d.require_unarchived()
    until, wake_time = d["snoozedUntil"], parse_timestamp(d["snoozedUntil"])
    require(wake_time and wake_time > d.now, "the wake time is not in the future")
    require(not open_requests(d.thread["activities"]), "the thread has an open request")
    require(not d.is_queued, "the thread has a queued prompt")
    earlier = d.thread["snoozedUntil"] == until and d.thread["snoozedAt"]
    return [
        d.change("thread.snoozed", repeated=earlier, snoozedUntil=until, snoozedAt=earlier or d.at)
    ]


def unsnooze(d: Decision) -> list[Event]:
    d.require_unarchived()
    return [d.change("thread.unsnoozed", repeated=not d.thread["snoozedUntil"], reason="user")]


def pin(d: Decision) -> list[Event]:
    d.require_unarchived()
    earlier, settled = d.thread["pinnedAt"], d.thread["settledOverride"] == "settled"
    order = {"pinOrderKey": d["orderKey"]} if d["orderKey"] and not earlier else {}
    return [
        d.change("thread.pinned", repeated=earlier, pinnedAt=earlier or d.at, **order),
        *([d.change("thread.unsettled", reason="user")] if settled else []),
        *d.end_snooze("user"),
    ]


def unpin(d: Decision) -> list[Event]:
    d.require_unarchived()
    return [d.change("thread.unpinned", repeated=not d.thread["pinnedAt"])]


def reorder_pin(d: Decision) -> list[Event]:
    d.require_unarchived()
    require(d.thread["pinnedAt"], "the thread is not pinned")
    return [d.change("thread.pin-reordered", orderKey=d["orderKey"])]
