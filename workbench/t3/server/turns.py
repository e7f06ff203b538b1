"""The turns that studies play. Each one checks that its client was told all of it."""

import random
from collections import Counter

from workbench.experiment.study import Answer
from workbench.t3.server.codex import CodexTurn
from workbench.t3.server.faults import ServerFault
from workbench.t3.server.live import Window
from workbench.t3.server.thread import LiveThread
from workbench.t3.workloads.text import Text

DELTAS, DELTA_BYTES, OUTPUT_BYTES = 20, 20, 1000
ACTIVITIES_PER_COMMAND = 2  # its start and its end
_PROMPT_BYTES = 100


def play(
    thread: LiveThread, name: str, *, commands: int, deltas: int, output_bytes: int = OUTPUT_BYTES
) -> None:
    text = Text(random.Random(name))
    with thread.turn(name, text.prose(_PROMPT_BYTES)) as turn:
        for number, command in enumerate(commands_of(name, commands, output_bytes)):
            turn.run_command(number, *command)
        thread.expect("pass on every command", lambda heard: heard.commands >= commands)
        turn.begin_answer()
        _stream(thread, turn, text, deltas)
        turn.end_answer(thread.heard.text)


def commands_of(turn: str, count: int, output_bytes: int = OUTPUT_BYTES) -> list[tuple[str, str]]:
    """Each with its output."""
    text = Text(random.Random(f"commands of {turn}"))
    return [(text.command(), text.output(output_bytes)) for _ in range(count)]


def stream_an_answer(thread: LiveThread) -> Window:
    """The window holds only deltas: the first one, which opens the message, comes before it."""
    text = Text(random.Random("stream"))
    with thread.turn("stream", text.prose(_PROMPT_BYTES)) as turn:
        turn.begin_answer()
        _stream(thread, turn, text, 1)
        with thread.server.window() as window:
            _stream(thread, turn, text, DELTAS)
        turn.end_answer(thread.heard.text)
    return window


def _stream(thread: LiveThread, turn: CodexTurn, text: Text, deltas: int) -> None:
    """v2 merges deltas that come close together, so each waits for the last one's event."""
    for _ in range(deltas):
        turn.stream(delta := text.prose(DELTA_BYTES))
        whole = thread.heard.text + delta
        thread.expect("pass on a streamed delta", lambda heard: heard.text == whole)  # noqa: B023


def require_stored(thread: LiveThread) -> None:
    """A client that opened the thread now must find the last turn as it was streamed."""
    shown, heard = thread.dialect.shown(thread.open().json()), thread.heard
    if heard.text not in shown.texts or shown.commands < heard.commands:
        raise ServerFault("streamed a turn that its snapshot then lacked")


def what_was_streamed(thread: LiveThread) -> Answer:
    heard = thread.heard
    activities = sorted(Counter(heard.activities).items())
    return Answer.of("what the client was streamed", [heard.text, heard.updates, activities])
