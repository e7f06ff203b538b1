"""What does T3's own transfer fixture cost on real sockets?"""

from workbench.experiment.study import View
from workbench.experiment.sweep import sweep
from workbench.results.metrics import Metric
from workbench.t3.server.agents import CLAUDE
from workbench.t3.server.scenario import PROVIDER, T3, scenario
from workbench.t3.server.thread import Turn
from workbench.t3.workloads.transfer_v1 import SCENARIO, answer_of

_METRICS = (
    *(
        Metric(f"{part}_wire_bytes", "bytes", tolerance=0.05)
        for part in ("total", "snapshot", "live")
    ),
    *(Metric(f"{part}_decoded_bytes", "bytes", tolerance=0.01) for part in ("snapshot", "live")),
)
_TIED_SHARE = 0.15
_LOOSE_MESSAGES, _FRAME_BYTES = 6, 50  # those that start and end a turn travel as speed has it


def _work(turn: Turn, number: int, commands: int, result_bytes: int) -> None:
    turn.commands(commands, wait=False)
    turn.mcp_call(result_bytes, wait=False)
    turn.usage(3500 * number)
    turn.say("".join(answer_of(number)))  # in one piece, as T3 stores it by default


@scenario(
    "What does T3's own transfer fixture cost on real sockets?",
    PROVIDER,
    metrics=_METRICS,
    views=[
        View(
            ("total_wire_bytes", "live_decoded_bytes"),
            "provider",
            "Opening a whole thread of ten turns, and watching one more.",
            finding=[
                "With {provider}, opening a thread and then watching one turn downloads "
                "{total_wire_bytes}."
            ],
        )
    ],
)
def server_transfer(t3: T3, provider: str) -> None:
    """Ten past turns and a live one, each with commands and an MCP result of about 1 MB. The client
    acknowledges nothing while the agent works, so that the server's speed does not set the batches.
    """
    thread = t3.thread(provider=provider)
    for number in range(1, SCENARIO["historyTurns"] + 1):
        with thread.turn() as turn:
            _work(
                turn,
                number,
                SCENARIO["historyCommandToolsPerTurn"],
                SCENARIO["historyMcpResultBytes"],
            )
    t3.wait_until_idle()
    t3.reconnect()
    with t3.window("open") as opening:
        thread.open(whole=True)
    # v1 keeps a tool's progress if it sorts after the tool's end, as it may within a millisecond.
    share = _TIED_SHARE if provider == CLAUDE and thread.dialect.name == "v1" else 0
    opening.varies(share, "json_bytes", "socket_bytes")
    opening.varies(_TIED_SHARE, "calls")
    thread.watch()
    with t3.window("turn") as live, thread.turn() as turn, thread.paused():
        _work(
            turn, number + 1, SCENARIO["measuredCommandTools"], SCENARIO["measuredMcpResultBytes"]
        )

    wires = {
        "the snapshot": opening["socket_bytes"] or 0,
        "the live turn": live["socket_bytes"] or 0,
    }
    table, slack = t3.summary(), _LOOSE_MESSAGES * _FRAME_BYTES
    table.note("total_wire_bytes", sum(wires.values()), wires, slack=slack)
    table.note("snapshot_wire_bytes", opening["socket_bytes"], opening.causes("socket_bytes"))
    table.note("live_wire_bytes", live["socket_bytes"], live.causes("socket_bytes"), slack=slack)
    table.note("live_decoded_bytes", sum(live.messages), live.causes("json_bytes"), slack=slack)
    table.note("live_messages", len(live.messages), slack=_LOOSE_MESSAGES)
    table.note("snapshot_decoded_bytes", opening["json_bytes"], opening.causes("json_bytes"))
    table.varies(share, "total_wire_bytes", "snapshot_wire_bytes", "snapshot_decoded_bytes")
    if t3.runs_the_model and thread.dialect.name == "v1":  # v2's own fixture is a barer one
        has_results = (opening["json_bytes"] or 0) > SCENARIO["historyMcpResultBytes"]
        design = "raw" if has_results else "slimmed"
        for row in sweep("transfer", variant=design, provider=provider, generation="v1").rows:
            table.predict(row.metric, row.value, {}, design=design)


STUDY = server_transfer
