"""The commands that measure someone else's program."""

import sys
from contextlib import nullcontext, redirect_stdout
from typing import Annotated

import typer

from workbench.cli.options import (
    AsJson,
    Keep,
    exit_on_failures,
    output,
    parse_settings,
    remark,
    remark_on_recording,
)

_INTERRUPTED = 130


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="n=V1,V2", help="Run once for each, as {n}. Repeatable."),
    ] = None,
    keep: Keep = None,
    as_json: AsJson = False,
) -> None:
    """Run a Python or Node program, and show what its SQL costs."""
    from workbench.programs.record import NotKept, record_at

    try:
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            results = record_at(command, parse_settings(settings or ()), keep)
    except NotKept as error:
        output(error.results.to_json() if as_json else f"\n{error.results!r}\n")
        raise
    output(results.to_json() if as_json else f"\n{results!r}\n")
    if keep:
        remark_on_recording(keep)
    if results.was_interrupted:
        remark("Interrupted. The counts so far are kept.")
        raise typer.Exit(_INTERRUPTED)
    exit_on_failures(results)
