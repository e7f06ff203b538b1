"""The commands that find a culprit, try a fix for it, and make it shareable."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.options import Anonymous, AsJson, SourceArgument, output
from workbench.errors import InputError
from workbench.text import counted, printable, scalar


def diagnose(
    source: SourceArgument,
    anonymous: Anonymous = False,
    as_json: AsJson = False,
    tables: Annotated[bool, typer.Option("--tables", help="Print every table too.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Sample nothing, and replay whole threads. Slow.")
    ] = False,
) -> None:
    """Name what makes a database slow or large, worst first."""
    from workbench.diagnosis.display import diagnosis_text
    from workbench.t3.diagnosis.examine import diagnose

    found = diagnose(source, anonymous=anonymous, full=full)
    output(found.to_json() if as_json else f"{diagnosis_text(found, every_table=tables)}\n")


def try_fix(
    source: SourceArgument,
    query: Annotated[str, typer.Option(metavar="SQL", help="The slow query.")],
    index: Annotated[
        list[str] | None, typer.Option(metavar="SQL", help="A CREATE INDEX statement. Repeatable.")
    ] = None,
    rewrite: Annotated[
        str | None, typer.Option(metavar="SQL", help="A query that should give the same rows.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="The value of :NAME. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try an index or a rewritten query on a copy. Exits 1 if the rows change."""
    from workbench.t3.diagnosis.trial import try_fix

    params = {}
    for name, equals, value in (each.partition("=") for each in settings or ()):
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {name!r}")
        params[name] = scalar(value)
    trial = try_fix(source, query, index=index or (), rewrite=rewrite, params=params)
    output(f"{json.dumps({'format': 1} | asdict(trial)) if as_json else trial}\n")
    if not trial.identical:
        raise typer.Exit(1)


def scrub(
    source: SourceArgument,
    into: Annotated[
        Path,
        typer.Option(metavar="NEW.jsonl", help="Must not exist yet. A name in .gz is gzipped."),
    ],
    thread: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this thread, with what it depends on.")
    ] = None,
) -> None:
    """Write a log with the same events, structure and sizes, and none of the content."""
    from workbench.t3.sources.reader import open_source
    from workbench.t3.sources.scrub.log import scrub

    with open_source(source) as opened:
        events, new_id = scrub(opened, into, thread)
    renamed = f" The thread is now {new_id}." * bool(new_id)
    output(printable(f"{into}: {counted(events, 'event')}.{renamed}") + "\n")
