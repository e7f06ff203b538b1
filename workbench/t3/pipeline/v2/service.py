"""The v2 API."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from workbench.t3.pipeline.clock import Timer, loop_timer
from workbench.t3.pipeline.refusals import Refusal
from workbench.t3.pipeline.store.database import Database
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.packing import Packed
from workbench.t3.pipeline.transport.service import Service
from workbench.t3.pipeline.transport.shapes import record_decoder
from workbench.t3.pipeline.v2.commands import Orchestrator
from workbench.t3.pipeline.v2.shell import ARCHIVED
from workbench.t3.pipeline.v2.streams import Enrichment, ShellStreams, ThreadStreams
from workbench.t3.pipeline.v2.tables import RUNS
from workbench.t3.pipeline.v2.timeline import OWN, get_thread, records
from workbench.t3.pipeline.v2.upkeep import import_transcript
from workbench.t3.pipeline.v2.wire import BOUNDED, WireV2, history_page, opening, whole

ENVIRONMENT = "/.well-known/t3/environment"
THREAD = "/api/orchestration/threads/{threadId}"

_thread = record_decoder({"threadId": str})
_turns = record_decoder({"threadId": str, "fromTurnCount": int, "toTurnCount": int})
_CHANGED_FILES = f"""{OWN} AND type = 'file_change' AND run_id IN (SELECT run_id FROM {RUNS.name}
    WHERE {OWN} AND ordinal > :fromTurnCount AND ordinal <= :toTurnCount)"""


def v2_service(
    orchestrator: Orchestrator,
    wire: WireV2 = BOUNDED,
    timer: Timer = loop_timer,
    enrichment: Enrichment | None = None,
) -> Service:
    store, db = orchestrator.store, orchestrator.store.db
    shell = ShellStreams(store, enrichment or Enrichment(timer), timer)

    def on_thread(handle: Callable[[Json], Any]) -> Callable[[Mapping[str, Any]], Any]:
        def handler(given: Mapping[str, Any]) -> Any:
            import_transcript(store, _thread(given)["threadId"])  # on first use
            return handle(dict(given))

        return handler

    methods: dict[str, Callable[[Any], Any]] = {
        "dispatchCommand": lambda command: {"sequence": orchestrator.dispatch(command)},
        "getThreadProjection": on_thread(lambda g: whole(db, g["threadId"], wire)["projection"]),
        "subscribeThread": on_thread(ThreadStreams(store, wire, timer).subscribe),
        "subscribeShell": shell.subscribe,
        "getArchivedShellSnapshot": lambda _: shell.snapshot(ARCHIVED),
        "subscribeArchivedShell": shell.subscribe_to_archive,
        "getTurnDiff": on_thread(partial(_diff, db)),
        "getFullThreadDiff": on_thread(lambda given: _diff(db, given | {"fromTurnCount": 0})),
    }
    return Service(
        routes={
            ENVIRONMENT: lambda _: {"capabilities": {"serverResolvedCommandContext": True}},
            "/api/orchestration/shell": lambda _: shell.snapshot(),
            THREAD: on_thread(lambda given: whole(db, given["threadId"], wire)),
            f"{THREAD}/bounded": on_thread(lambda given: opening(db, given["threadId"], wire)),
            f"{THREAD}/history": on_thread(
                lambda given: history_page(db, given["threadId"], given.get("cursor", ""), wire)
            ),
        },
        methods={f"orchestration.{name}": method for name, method in methods.items()},
        headers={"x-t3-orchestration-protocol": "2"},
        packs=isinstance(wire, Packed),
    )


def _diff(db: Database, given: Json) -> Json:
    """T3 asks Git. With no workspace here, the stored diffs of those turns are joined."""
    given = _turns(given)
    wanted = {field: given[field] for field in ("threadId", "fromTurnCount", "toTurnCount")}
    if not 0 <= wanted["fromTurnCount"] <= wanted["toTurnCount"]:
        raise Refusal("fromTurnCount must be between 0 and toTurnCount")
    thread = {"thread_id": get_thread(db, wanted["threadId"])["id"]}
    changes = records(db, "turnItems", _CHANGED_FILES, wanted | thread)
    return wanted | {"diff": "\n".join(filter(None, (item.get("diffStr") for item in changes)))}
