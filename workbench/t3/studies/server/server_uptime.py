"""Does the real server give back the memory of threads that are gone?"""

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import T3, scenario


def _use_and_delete_a_thread(t3: T3) -> None:
    thread = t3.thread()
    thread.play(commands=5, output_bytes=200_000)
    thread.stop()
    t3.wait_until_idle()
    thread.delete()


@scenario(
    "Does the real server give back the memory of threads that are gone?",
    Parameter("threads", (2, 5, 10), (2, 10, 100), "that were used and deleted", least=1),
    grows=True,
    views=[
        View(
            ("heap_growth_bytes",),
            "threads",
            "No thread is left, so this is what uptime adds. --heap-causes names its holders.",
            finding=[
                "After {threads} threads are deleted, the heap has grown by {heap_growth_bytes}."
            ],
        )
    ],
)
def server_uptime(t3: T3, threads: int) -> None:
    """Each thread has a turn with 1 MB of output, and is then stopped and deleted. Growth is since
    one such thread, which loads the code that they need.
    """
    if not t3.threads:
        _use_and_delete_a_thread(t3)
        t3.mark_heap()
    while len(t3.threads) <= threads:
        _use_and_delete_a_thread(t3)
    t3.weigh_heap()


STUDY = server_uptime
