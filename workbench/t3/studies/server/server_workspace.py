"""How many processes does a turn start in a Git workspace, and what does an idle server do?"""

import time

from workbench.experiment.study import View
from workbench.t3.server.scenario import T3, scenario

_IDLE_SECONDS = 5


@scenario(
    "How many processes does a turn start in a Git workspace, and what does an idle server do?",
    views=[
        View(
            ("processes", "statements"),
            "window",
            f"A turn with Git and one without, and {_IDLE_SECONDS} seconds of nothing.",
            finding=["The server starts most processes during “{window}”: {processes}."],
        )
    ],
)
def server_workspace(t3: T3) -> None:
    """Each turn is its thread's second. It has 2 commands and reports its tokens after each, and
    with Git it changes a file. That thread is then opened. Last, nothing happens for 5 seconds,
    while both threads and the sidebar are watched.
    """
    for name, git in (("turn without Git", False), ("turn with Git", True)):
        thread = t3.thread(git=git)
        thread.play()
        with t3.window(name) as window, thread.turn() as turn:
            for step in (1, 2):
                turn.command()
                turn.usage(1000 * step)
            if git:
                (t3.repository / "README.md").write_text("Changed.\n", encoding="utf-8")
            turn.stream()
        window.varies(0.1)  # a server remembers some of Git's answers for a second or two
    thread.open()  # an older server refuses the first forms of the request
    with t3.window("open"):
        thread.open()
    t3.sidebar()
    with t3.window("idle", timers=True) as window:
        time.sleep(_IDLE_SECONDS)
    window.varies(1)  # a timer may tick once more


STUDY = server_workspace
