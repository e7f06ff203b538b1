"""What does a turn cost on the wire?"""

from workbench.experiment.study import Parameter, Study, View
from workbench.results.metrics import counts, sizes
from workbench.t3.measuring.bodies import ALL_WIRES
from workbench.t3.measuring.generations import GENERATION, by_generation, of_its_generation
from workbench.t3.pipeline.v1.wire.variants import Pages, Wire
from workbench.t3.pipeline.v2.wire.variants import WireV2
from workbench.t3.reporting.presentation import scenario_text
from workbench.t3.studies.wire.transfer import v1, v2
from workbench.t3.workloads import transfer_v1
from workbench.t3.workloads.synthetic import PROVIDERS

_BURST = Parameter(
    "burst", (8,), (1, 8, 50), about="events between acknowledgements", least=1, most=1000
)
_HOW = (
    "A client fetches the snapshot with gzip, subscribes, and starts one turn over a deflated "
    "WebSocket. A relay on loopback counts what the server sends, headers included. T3 batches "
    "whatever is waiting, which depends on timing; here each chunk holds one burst of events."
)
_METRICS = ("total_wire_bytes", "live_decoded_bytes")

STUDY = Study(
    name="transfer",
    question="What does a turn cost on the wire?",
    parameters=(
        Parameter("provider", PROVIDERS, about="whose names the events carry", closed=True),
        GENERATION,
        _BURST,
    ),
    # T3's scenario opens the whole thread.
    variants=tuple(wire for wire in ALL_WIRES if not isinstance(wire, Pages)),
    job=(Wire, WireV2),
    metrics=(
        *sizes("total_wire_bytes snapshot_wire_bytes live_wire_bytes"),
        *sizes("live_decoded_bytes snapshot_decoded_bytes"),
        *counts("live_messages reconnect_snapshots reconnect_decoded_events"),
    ),
    applies=of_its_generation,
    replays_log=lambda _: True,
    measure=by_generation(v1.measure_scenario, v2.measure_scenario),
    scenario=scenario_text(transfer_v1.SCENARIO),
    method=f"T3's scenario: ten past turns and a live one, each with a 1 MB tool result. {_HOW}",
    views=tuple(
        View(_METRICS, "provider", about, {"burst": 8, "generation": generation}, (finding,))
        for generation, about, finding in (
            (
                "v1",
                "The ceilings are those that T3's own CI enforces.",
                "In v1, opening a ten-turn thread and watching one more turn took "
                "{total_wire_bytes[raw]} on the wire before T3 trimmed tool output, and takes "
                "{total_wire_bytes[slimmed]} now.",
            ),
            (
                "v2",
                "v2's scenario is far barer than a real turn, so the two do not compare.",
                "In v2's own scenario T3 sends {total_wire_bytes[bounded]}, where everything would "
                "be {total_wire_bytes[raw]}.",
            ),
        )
    ),
    on_source={
        "parameters": (GENERATION, _BURST),
        "scenario": "",
        "measure": by_generation(v1.measure_own_thread, v2.measure_own_thread),
        "method": f"Each thread's last turn is played again. {_HOW}",
        "views": (
            View(
                _METRICS,
                "thread",
                "Opening each thread and watching its last turn.",
                {"burst": 8, "generation": None},
                (
                    "Opening all of thread {thread} and watching its last turn takes "
                    "{total_wire_bytes[slimmed]} on the wire, compressed.",
                    "For the v2 thread {thread}, that takes {total_wire_bytes[bounded]}.",
                ),
            ),
        ),
    },
)
