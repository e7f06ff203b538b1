"""What does catching up cost a client that was away?"""

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import T3, scenario


@scenario(
    "What does catching up cost a client that was away?",
    Parameter("gap", (100, 1100), (100, 900, 1100, 5000), "events that it missed"),
    views=[
        View(
            ("rows_read", "items", "socket_bytes"),
            "gap",
            "Beyond some limit, usually 1,000 events, a server sends a snapshot instead.",
            {"window": name},
            [f"After {{gap}} missed events, the rows read to resume the {name} are {{rows_read}}."],
        )
        for name in ("thread", "sidebar")
    ],
)
def server_resume(t3: T3, gap: int) -> None:
    """A client leaves a thread and the sidebar, and subscribes again from its last event. Meanwhile
    that thread and another are renamed in turn.
    """
    thread, other = t3.thread(), t3.thread()
    thread.play(commands=2)
    t3.wait_until_idle()
    sidebar = t3.sidebar()
    t3.reconnect()
    for number in range(gap):
        (thread, other)[number % 2].rename(f"Title {number}")
    for name, stream in (("thread", thread), ("sidebar", sidebar)):
        t3.measure_watching(name, stream)


STUDY = server_resume
