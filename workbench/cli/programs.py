"""The commands for someone's program: measure its SQL, and find a fix."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import click

from workbench.base.errors import InputError
from workbench.cli import options
from workbench.cli.options import (
    exit_on_failures,
    flag,
    output,
    parse_settings,
    path_argument,
    remark,
    remark_on_recording,
    repeatable,
)


# Options after the first word of the recorded command are that command's.
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@repeatable("--set", "settings", metavar="n=V1,V2", help="Run once for each, as {n}.")
@flag("--calls", help="Also count the calls of its functions. It then runs slower.")
@flag("--by-test", help="Give each test of pytest or unittest rows of its own.")
@options.databases
@options.keep
@options.as_json
def record(
    command: Sequence[str],
    settings: Sequence[str],
    calls: bool,
    by_test: bool,
    databases: Sequence[str],
    keep: Path | None,
    as_json: bool,
) -> None:
    """Run a Python or Node program, and show what its SQL costs."""
    from workbench.recording.observe import Watching
    from workbench.recording.record import NotKept, record_at

    watching = Watching(calls, by_test, databases)
    try:
        with redirect_stdout(sys.stderr) if as_json else nullcontext():
            results = record_at(list(command), parse_settings(settings), keep, watching)
    except NotKept as error:
        output(error.results.to_json() if as_json else f"\n{error.results!r}\n")
        raise
    output(results.to_json() if as_json else f"\n{results!r}\n")
    if keep:
        remark_on_recording(keep)
    if results.was_interrupted:
        remark("Interrupted. The counts so far are kept.")
        sys.exit(options.INTERRUPTED)
    exit_on_failures(results)


@click.command()
@path_argument("recording", "DIR")
@repeatable("--change", metavar="SQL", help="An index made or dropped, or any other SQL.")
@repeatable("--query", metavar="SQL", help="A statement to replace, or a part of one.")
@repeatable("--rewrite", metavar="SQL", help="What replaces each --query.")
@options.path_option("--database", "FILE", "Price the reads on a copy of this real database.")
@options.as_json
@flag("--markdown", help="Print Markdown, for a pull request.")
@flag("--show-values", help="Print the values in changes and errors.")
def tune(
    recording: Path,
    change: Sequence[str],
    query: Sequence[str],
    rewrite: Sequence[str],
    database: Path | None,
    as_json: bool,
    markdown: bool,
    show_values: bool,
) -> None:
    """Replay a recording without and with each change. With none, search for fixes.

    DIR is what `--keep` saved.
    """
    from workbench.tuning.tune import tune

    rewrites = dict(zip(query, rewrite, strict=False))
    if not len(rewrites) == len(query) == len(rewrite):
        raise InputError("give each --query once, with one --rewrite")
    if as_json and markdown:
        raise InputError("give --json or --markdown, not both")
    found = tune(recording, change, rewrites=rewrites, database=database, show_values=show_values)
    output(found.to_markdown() if markdown else f"{found.to_json() if as_json else found}\n")
