"""Arguments that several commands share, and the two streams that they write to."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.base.errors import InputError
from workbench.base.text import printable, scalar

if TYPE_CHECKING:
    from workbench.results.table import Results

_SOURCE = "A T3 database or a JSON Lines event log, gzipped or not. It is only read."

SourceArgument = Annotated[Path, typer.Argument(metavar="SOURCE", help=_SOURCE)]
SourceOption = Annotated[Path | None, typer.Option("--source", metavar="SOURCE", help=_SOURCE)]
Full = Annotated[bool, typer.Option("--full", help="Sweep to the largest sizes; takes minutes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Anonymous = Annotated[
    bool, typer.Option("--anonymous", help="Leave out ids, names and unknown keys, to publish it.")
]
Variants = Annotated[
    list[str] | None,
    typer.Option(
        "--variant", metavar="NAME", help="Only this variant, or module:name. Repeatable."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Local processes. [default: one a core, up to 8]"),
]
Checkout = Annotated[
    list[str] | None,
    typer.Option(
        "--checkout",
        metavar="[NAME=]PATH",
        help="A T3 checkout with its dependencies, or a command such as t3. Repeatable.",
    ),
]
Node = Annotated[
    str | None, typer.Option(metavar="PATH", help="The Node to run it on. [default: from PATH]")
]
HeapCauses = Annotated[
    bool, typer.Option("--heap-causes", help="Name what holds the server's heap. Slow.")
]
Keep = Annotated[
    Path | None,
    typer.Option(metavar="NEW_DIR", help="Save a recording for `tune`. It holds all the data."),
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no point of an interrupted run.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the points on this Dask cluster.")
]


def live_options(
    checkout: list[str] | None, node: str | None, heap_causes: bool
) -> dict[str, object]:
    return {"checkout": checkout, "node": node, "heap_causes": heap_causes}


def output(text: str) -> None:
    """UTF-8 on stdout, whatever the locale."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr)


def remark_on_recording(folder: Path) -> None:
    from workbench.recording.folder import PRIVATE

    remark(f"The recording in {folder} is private: it {PRIVATE}. `workbench tune` replays it.")


def exit_on_failures(results: "Results") -> None:
    failures = [note for note in results.notes if note.kind == "failure"]
    for note in failures:
        remark(f"{note.study}: {note.text}")
    if failures:
        raise typer.Exit(1)


def parse_settings(settings: Sequence[str]) -> dict[str, list[object]]:
    from workbench.results.row import require_usable

    parsed: dict[str, list[object]] = {}
    for setting in settings:
        name, _, values = setting.partition("=")
        if not name.strip() or not values.strip():
            raise InputError(f"--set takes KEY=V1,V2, not {setting!r}")
        parsed.setdefault(name.strip(), []).extend(map(scalar, values.split(",")))
        for value in parsed[name.strip()]:
            require_usable(f"--set {name.strip()}", value)
    return parsed
