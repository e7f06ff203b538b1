"""What does a tool's output cost to store and to send, as it grows?"""

from workbench.experiment.study import Parameter, View
from workbench.t3.server.scenario import PROVIDER, T3, scenario

_PIECE_BYTES = 4000


@scenario(
    "What does a tool's output cost to store and to send, as it grows?",
    Parameter("output_bytes", (4000, 40_000, 400_000), about="that one command writes", least=1),
    PROVIDER,
    views=[
        View(
            ("stored_bytes", "wal_bytes", "json_bytes", "socket_bytes"),
            "output_bytes",
            "Stored bytes are those of the events. JSON and socket bytes reached the client.",
            {"provider": None},
            ["When a command of {provider} writes {output_bytes}, its events take {stored_bytes}."],
        )
    ],
)
def server_output(t3: T3, output_bytes: int, provider: str) -> None:
    """One command, while a client watches. Codex passes its output on in pieces of 4,000 bytes.
    Claude reports the tool's progress, and then all of its output.
    """
    with t3.thread(provider=provider).turn() as turn, t3.window():
        turn.command(output_bytes, pieces=-(-output_bytes // _PIECE_BYTES))


STUDY = server_output
