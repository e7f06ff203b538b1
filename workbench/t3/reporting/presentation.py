"""What T3's figures and variants are called, how they look, and what may be concluded from them."""

from collections.abc import Mapping

from workbench.base.subjects import study_modules
from workbench.display.looks import AFTER, BEFORE, BETWEEN, OTHERS, Look
from workbench.results.presentation import Design
from workbench.results.row import Row

# The three headline studies lead. Any study that is not named here follows these.
STUDY_ORDER = """delta-cost snapshot-size retained-memory event-cost delivery parity transfer
    v2-wire reconnect streamed-answer uptime startup background incidents invariants
    server-open server-delta server-turn server-burst server-output server-sidebar server-resume
    server-transfer server-workspace server-start server-memory server-uptime""".split()
LABELS = {
    "scans": "whole-thread reads",
    "heap_bytes": "V8 heap bytes",
    "heap_growth_bytes": "V8 heap bytes added",
    "events_ahead": "events stored ahead",
    "other_wait_ns": "the other thread's wait",
    "own_wait_ns": "the busy thread's wait",
    "ready_ns": "time until ready",
    "cpu_ns": "CPU time",
    "rpc_bytes": "RPC JSON bytes",
    "shelved_bytes": "bytes in temporary tables",
    "projections_loaded": "whole threads loaded",
    "total_wire_bytes": "bytes on the wire",
    "history": "items in a thread",
    "gap": "missed events",
    "burst": "events per burst",
    "message_bytes": "bytes of text",
    "wal_bytes_per_byte": "WAL bytes per byte",
}
# For the same events, the conformance tests find these equal to what T3's own code sent.
_CHECKED = {
    "snapshot-size": ("json_bytes", "gzip_bytes"),
    "transfer": ("snapshot_decoded_bytes", "live_decoded_bytes"),
    "v2-wire": ("object_bytes", "rpc_bytes"),
}
_UNCHECKED = {
    "exact": "Exact in our model; T3's own server may differ.",
    "heap": "Python's heap; does not carry over to Node.",
    "time": "Python's time on this machine; does not carry over to Node.",
}
_SCENARIO_SIZES = """historyTurns historyCommandToolsPerTurn historyMcpResultBytes
    measuredCommandTools measuredMcpResultBytes""".split()


def is_a_scenario(study: str) -> bool:
    """Of T3's studies, all but those of the model: ours of its real server, and a user's own."""
    return study.startswith("server-") or study not in study_modules()


def is_real(row: Row) -> bool:
    return row.subject == "t3" and is_a_scenario(row.study)


def trust(row: Row) -> str:
    if row.metric in _CHECKED.get(row.study, ()):
        return "Exact size; carries over to T3's server, given the same events."
    if not is_real(row):
        return _UNCHECKED[row.kind]
    return "Measured on T3's real server."


def scenario_text(scenario: Mapping[str, object]) -> str:
    return f"{scenario['id']} ({', '.join(f'{key}={scenario[key]}' for key in _SCENARIO_SIZES)})"


# A design keeps its look in every chart: reds before T3's fix, blues after it, greens for ours.

LOOKS = {
    **dict.fromkeys(("rescan", "raw", "streaming", "naive", "unweighed", "before"), BEFORE),
    **dict.fromkeys(("scoped", "stripped", "snapshot"), BETWEEN),
    **dict.fromkeys(("routed", "slim", "resume", "buffered", "paged", "t3", "after"), AFTER),
    **dict.fromkeys(("windowed", "v2"), OTHERS[0]),
    "full": Look("#A8320A", "8", "--"),
    "slimmed": OTHERS[1],
    "bounded": Look("#1F4A9E", "<", ".."),
    "lean": Look("#008F68", "*", "++++"),
    "lean-paged": Look("#006B4E", "h", "**"),
}


# Each variant, for a reader who has never seen T3: whose design it is, and what it does.

BEFORE_THE_FIX, AFTER_THE_FIX, _OURS = "T3 before its fix", "T3 after its fix", "our design"
_UNSHIPPED = "for comparison"

_PROJECTIONS = {
    "rescan": Design(
        "v1", BEFORE_THE_FIX, "Rereads the thread to sum it up, for a delta and some other events."
    ),
    "scoped": Design("v1", "halfway through the fix", "An event updates only what it can affect."),
    "routed": Design(
        "v1", AFTER_THE_FIX, "Only the code that needs an event runs, in one transaction."
    ),
    "lean": Design("v1", _OURS, "Looks up what T3 scans, and stores streamed text only once."),
    "v2": Design("v2", "T3's rewrite", "Each update stores the whole text so far."),
}
_MODELS = {
    "full": Design("v1", BEFORE_THE_FIX, "Keeps whole threads in memory, with their tool output."),
    "slim": Design("v1", AFTER_THE_FIX, "Keeps only what is needed to accept or refuse a command."),
    "lean": Design("v1", _OURS, "Keeps 64 threads in memory, and the rest in temporary tables."),
}
_V1_WIRES = {
    "raw": Design("v1", BEFORE_THE_FIX, "Sends the whole thread, with all its tool output."),
    "slimmed": Design("v1", AFTER_THE_FIX, "Sends the whole thread, with previews of tool output."),
    "paged": Design("v1", "what T3's clients ask for", "Sends the last ten turns, with previews."),
    "lean": Design("v1", _OURS, "Packs what slimmed sends, so that nothing is said twice."),
    "lean-paged": Design("v1", _OURS, "Packs what paged sends, so that nothing is said twice."),
}
_V2_WIRES = {
    "raw": Design("v2", BEFORE_THE_FIX, "Sends the whole thread, with all its tool output."),
    "stripped": Design("v2", _UNSHIPPED, "Sends the whole thread, without tool output."),
    "windowed": Design("v2", _UNSHIPPED, "Sends the newest 75 rows or 1 MiB, with tool output."),
    "bounded": Design("v2", AFTER_THE_FIX, "Sends the newest 75 rows, without tool output."),
    "lean": Design("v2", _OURS, "Packs what bounded sends, so that nothing is said twice."),
}
_ANSWER_WIRES = {
    "bounded": Design("v2", "what T3 does", "Each update holds the whole text so far."),
    "lean": Design("v2", _OURS, "Each update holds only its new text."),
}
_IN_MEMORY = {
    "lean": Design("v1", _OURS, "Keeps what slim does, but its placeholders in temporary tables."),
}
_V2_OPENINGS = {
    "raw": Design("v2", BEFORE_THE_FIX, "Builds the whole thread, with all its tool output."),
    "bounded": Design("v2", AFTER_THE_FIX, "Builds the newest 75 rows, without tool output."),
}


def _upkeep(t3: str, naive: str) -> tuple[dict[str, Design]]:
    return ({"t3": Design("v2", AFTER_THE_FIX, t3), "naive": Design("v2", _UNSHIPPED, naive)},)


_BY_STUDY = {
    **dict.fromkeys(("delta-cost", "event-cost"), (_PROJECTIONS,)),
    **dict.fromkeys(("snapshot-size", "transfer"), (_V1_WIRES, _V2_WIRES)),
    "v2-wire": (_V2_WIRES,),
    "streamed-answer": (_ANSWER_WIRES,),
    **dict.fromkeys(("uptime", "parity"), (_MODELS,)),
    "retained-memory": (_IN_MEMORY, _MODELS, _V2_OPENINGS),
    "startup": _upkeep("Loads only the unfinished threads.", "Loads every thread."),
    "background": _upkeep(
        "Reads only threads that need attention, and waits longer after each failure.",
        "Reads every thread, and tries again as often after a failure.",
    ),
    "invariants": _upkeep("Our model of what T3 does.", "An obvious design that breaks the rule."),
    "delivery": (
        {
            "streaming": Design("v1", "a setting of T3's", "Stores each piece as it arrives."),
            "buffered": Design("v1", "T3's default", "Stores the text when the answer ends."),
        },
    ),
    "reconnect": (
        {
            "resume": Design(
                "v2", AFTER_THE_FIX, "Replays up to 128 events, or else sends a snapshot."
            ),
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
