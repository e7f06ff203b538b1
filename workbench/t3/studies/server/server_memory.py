"""How much memory does the real server keep?"""

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import T3, scenario


def _just_started(t3: T3) -> None:
    """V8's used heap after full collections, just after the server has started on the copy."""
    t3.weigh_heap()


@scenario(
    "How much memory does the real server keep?",
    Parameter("threads", (1, 4, 12), (1, 4, 12, 60), "that each had one turn", least=1, most=1000),
    grows=True,
    on_source=_just_started,
    views=[
        View(
            ("heap_growth_bytes", "heap_bytes"),
            "threads",
            "What finished turns leave behind.",
            finding=[
                "After {threads} threads of one turn, the heap has grown by {heap_growth_bytes}."
            ],
        )
    ],
)
def server_memory(t3: T3, threads: int) -> None:
    """Each thread has one turn of 20 commands with 25,000 bytes of output, and then its client
    leaves. The size is V8's used heap after full collections; growth is since start-up.
    """
    if not t3.threads:
        t3.mark_heap()
    while len(t3.threads) < threads:
        thread = t3.thread()
        thread.play(commands=20, output_bytes=25_000)
        thread.leave()
    t3.weigh_heap()


STUDY = server_memory
