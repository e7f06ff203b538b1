"""The commands for someone's program: measure its SQL, and find a fix."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from workbench.base.errors import InputError
from workbench.cli.options import (
    AsJson,
    Keep,
    exit_on_failures,
    output,
    parse_settings,
    remark,
    remark_on_recording,
)

# The commands that measure someone else's program.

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
    from workbench.recording.record import NotKept, record_at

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


# The command that finds a fix, and proves it on a recording.


def tune(
    recording: Annotated[Path, typer.Argument(metavar="DIR", help="What `--keep` saved.")],
    change: Annotated[
        list[str] | None,
        typer.Option(metavar="SQL", help="An index made or dropped, or any other SQL. Repeatable."),
    ] = None,
    query: Annotated[
        list[str] | None,
        typer.Option(metavar="SQL", help="A statement to replace, or a part of one. Repeatable."),
    ] = None,
    rewrite: Annotated[
        list[str] | None, typer.Option(metavar="SQL", help="What replaces each --query.")
    ] = None,
    as_json: AsJson = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
    show_values: Annotated[
        bool, typer.Option("--show-values", help="Print the values in changes and errors.")
    ] = False,
) -> None:
    """Replay a recording without and with each change. With none, search for indexes."""
    from workbench.tuning.tune import tune

    rewrites = dict(zip(query or (), rewrite or (), strict=False))
    if not len(rewrites) == len(query or ()) == len(rewrite or ()):
        raise InputError("give each --query once, with one --rewrite")
    if as_json and markdown:
        raise InputError("give --json or --markdown, not both")
    found = tune(recording, change or (), rewrites=rewrites, show_values=show_values)
    output(found.to_markdown() if markdown else f"{found.to_json() if as_json else found}\n")
