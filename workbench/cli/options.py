"""Arguments that several commands share, and the two streams that they write to."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.text import printable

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
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the points on this Dask cluster.")
]


def output(text: str) -> None:
    """UTF-8 on stdout, whatever the locale."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr)
