"""What does a turn cost on the wire?"""

from workbench.pipeline.v1.wire.variants import WIRES, Wire
from workbench.results.foreign import scenario_text
from workbench.studies.study import Parameter, Study, View
from workbench.studies.transfer import v1
from workbench.workloads import transfer_v1
from workbench.workloads.synthetic import PROVIDERS

_GENERATION = Parameter("generation", ("v1",), about="of T3's pipeline", closed=True)
_BURST = Parameter("burst", (8,), (1, 8, 50), about="events between acknowledgements", least=1)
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
        _GENERATION,
        _BURST,
    ),
    variants=tuple(WIRES.values()),
    job=Wire,
    measure=v1.measure_scenario,
    scenario=scenario_text(transfer_v1.SCENARIO),
    method=f"T3's scenario: ten past turns and a live one, each with a 1 MB tool result. {_HOW}",
    views=(
        View(
            _METRICS,
            along="provider",
            about="The ceilings are the ones that T3's own CI enforces.",
            hold={"burst": 8},
        ),
    ),
    on_source={
        "parameters": (_GENERATION, _BURST),
        "scenario": "",
        "measure": v1.measure_own_thread,
        "method": f"Each thread's last turn is played again. {_HOW}",
        "views": (
            View(
                _METRICS, "thread", "Opening each thread and watching its last turn.", {"burst": 8}
            ),
        ),
    },
)
