"""What does opening a thread cost on the real server?"""

from workbench.experiment.study import View
from workbench.t3.server.scenario import ACTIVITIES, T3, scenario
from workbench.t3.server.thread import Thread


def _open(t3: T3, thread: Thread) -> None:
    """The request that its client makes for each chosen thread."""
    thread.open()  # an older server refuses the first forms of the request
    with t3.window() as window:
        answer = thread.open()
    encoding = "gzip" if answer.sent_bytes != len(answer.body) else "not compressed"
    window.note("gzip_bytes", answer.sent_bytes, {f"the body, {encoding}": answer.sent_bytes})
    t3.predict(window, thread)


@scenario(
    "What does opening a thread cost on the real server?",
    ACTIVITIES,
    on_source=_open,
    views=[
        View(
            ("json_bytes", "gzip_bytes", "bytes_read"),
            "activities",
            "What a client downloads, and what the server reads to build it.",
            finding=["Opening a thread of {activities} activities downloads {json_bytes} of JSON."],
        )
    ],
)
def server_open(t3: T3, activities: int) -> None:
    """The request that its client makes: the newest ten turns in v1, and in v2 the bounded snapshot
    where there is one. gzip bytes are the body as the server sent it.
    """
    _open(t3, t3.history(activities))


STUDY = server_open
