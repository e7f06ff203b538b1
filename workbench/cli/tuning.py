"""The command that finds a fix, and proves it on a recording."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.options import AsJson, output
from workbench.errors import InputError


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
