"""What does a sidebar cost while it watches busy threads?"""

from contextlib import ExitStack

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import T3, scenario

_BUSY, _DELTAS, _COMMANDS = 2, 2, 10


@scenario(
    "What does a sidebar cost while it watches busy threads?",
    Parameter("threads", (10, 30, 100), (10, 30, 100, 1000), "in the sidebar", least=_BUSY),
    views=[
        View(("rows_read", "items", "json_bytes"), "threads", about, {"window": name}, [finding])
        for name, about, finding in (
            ("open", "Subscribing afresh.", "A sidebar of {threads} threads takes {json_bytes}."),
            (
                "delta",
                "The sidebar watches too, which it does not in the study of one streamed update.",
                "With a sidebar of {threads} threads, the rows read for one delta are {rows_read}.",
            ),
            (
                "burst",
                "Twenty commands at once, whose updates a server may merge.",
                "For a burst, the items that are sent are {items}.",
            ),
        )
    ],
)
def server_sidebar(t3: T3, threads: int) -> None:
    """Two of the threads are busy. First they stream, and the server is idle after each delta. Then
    each runs 10 commands at once.
    """
    busy = [t3.thread() for _ in range(_BUSY)]
    while sum(not each.is_deleted for each in t3.threads) < threads:
        t3.thread()
    with ExitStack() as stack:
        turns = [stack.enter_context(thread.turn()) for thread in busy]
        for turn in turns:
            turn.stream()
        t3.measure_watching("open", t3.sidebar(watch=False))
        with t3.window("delta", per=_BUSY * _DELTAS) as window:
            for turn in turns * _DELTAS:
                turn.stream()
                t3.wait_until_idle()
        if busy[0].dialect.name == "v2":  # a delta is three events, which are merged by the clock
            window.varies(0.75)
        with t3.window("burst") as window:
            for turn in turns:
                turn.commands(_COMMANDS, wait=False)
        window.varies(0.5)


STUDY = server_sidebar
