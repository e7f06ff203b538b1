"""What does starting the real server cost, as threads add up?"""

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import T3, scenario


def _start(t3: T3) -> None:
    """The first start on the copy, with any migration, until a client has logged in."""
    t3.stop()
    with t3.window() as window:
        window.note_times("ready_ns", [t3.start()])
    t3.weigh_heap()


@scenario(
    "What does starting the real server cost, as threads add up?",
    Parameter("threads", (10, 50, 250), (10, 250, 1000, 5000), "in the database", least=1),
    grows=True,
    starts_empty=True,
    on_source=_start,
    views=[
        View(
            ("rows_read", "vm_steps", "heap_bytes", "ready_ns"),
            "threads",
            "From the command until a client has logged in, and the server is idle.",
            finding=["With {threads} threads, the rows read at start-up are {rows_read}."],
        )
    ],
)
def server_start(t3: T3, threads: int) -> None:
    """The server is stopped in good order, and started again. One thread in fifty has had a turn of
    five commands, and the others are empty.
    """
    while len(t3.threads) < threads:
        thread = t3.thread()
        if len(t3.threads) % 50 == 1:
            thread.play(commands=5)
            thread.stop()
    _start(t3)


STUDY = server_start
