"""Each variant, for a reader who has never seen T3: whose design it is, and what it does."""

from workbench.results.display.designs import Design
from workbench.results.row import Row

BEFORE, AFTER, OURS = "T3 before its fix", "T3 today", "our design"
_UNSHIPPED = "for comparison"

_PROJECTIONS = {
    "rescan": Design("v1", BEFORE, "Every event makes it read the thread again, to sum it up."),
    "scoped": Design("v1", "halfway through the fix", "An event updates only what it can affect."),
    "routed": Design("v1", AFTER, "Only the code that needs an event runs, in one transaction."),
    "lean": Design("v1", OURS, "Looks up what T3 scans, and stores streamed text only once."),
    "v2": Design("v2", AFTER, "Each update stores the whole text so far."),
}
_MODELS = {
    "full": Design("v1", BEFORE, "Keeps whole threads in memory, with their tool output."),
    "slim": Design("v1", AFTER, "Keeps only what is needed to accept or refuse a command."),
    "lean": Design("v1", OURS, "Keeps 64 threads in memory, and the rest in temporary tables."),
}
_V1_WIRES = {
    "raw": Design("v1", BEFORE, "Sends the whole thread, with all its tool output."),
    "slimmed": Design("v1", "T3 today, if asked for it all", "Cuts tool output to a preview."),
    "paged": Design("v1", AFTER, "Sends the last ten turns, with previews."),
    "lean": Design("v1", OURS, "Packs what slimmed sends, so that nothing is said twice."),
    "lean-paged": Design("v1", OURS, "Packs what paged sends, so that nothing is said twice."),
}
_V2_WIRES = {
    "raw": Design("v2", BEFORE, "Sends the whole thread, with all its tool output."),
    "stripped": Design("v2", _UNSHIPPED, "Sends the whole thread, without tool output."),
    "windowed": Design("v2", _UNSHIPPED, "Sends the newest 75 rows or 1 MiB, with tool output."),
    "bounded": Design("v2", AFTER, "Sends the newest 75 rows, without tool output."),
    "lean": Design("v2", OURS, "Packs what bounded sends, so that nothing is said twice."),
}
_UPKEEP = {
    "t3": Design("v2", AFTER, "Looks only at the threads that need attention."),
    "naive": Design("v2", _UNSHIPPED, "The obvious way, which mostly follows earlier T3 code."),
}
_BY_STUDY = {
    **dict.fromkeys(("delta-cost", "event-cost"), (_PROJECTIONS,)),
    **dict.fromkeys(("snapshot-size", "transfer"), (_V1_WIRES, _V2_WIRES)),
    **dict.fromkeys(("v2-wire", "streamed-answer"), (_V2_WIRES,)),
    **dict.fromkeys(("uptime", "parity"), (_MODELS,)),
    **dict.fromkeys(("startup", "background"), (_UPKEEP,)),
    "retained-memory": (_MODELS, _V2_WIRES),
    "invariants": (_UPKEEP | {"t3": Design("v2", AFTER, "Our model of what T3 does.")},),
    "delivery": (
        {
            "streaming": Design("v1", "a setting of T3's", "Stores each piece as it arrives."),
            "buffered": Design("v1", "T3's default", "Stores the text when the answer ends."),
        },
    ),
    "reconnect": (
        {
            "resume": Design("v2", AFTER, "Replays up to 128 events, or else sends a snapshot."),
            "snapshot": Design("v2", _UNSHIPPED, "Always sends a snapshot."),
            "unweighed": Design(
                "v2", _UNSHIPPED, "Decodes all that was missed, then checks its size."
            ),
        },
    ),
}


def introduce(row: Row) -> Design | None:
    """None for a variant of the user's own."""
    found = (each[row.variant] for each in _BY_STUDY.get(row.study, ()) if row.variant in each)
    return next(
        (e for e in found if row.params.get("generation", e.generation) == e.generation), None
    )
