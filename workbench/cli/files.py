"""The commands for a database file: find what fills it, try a fix, and give space back."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from workbench.base.errors import InputError
from workbench.base.text import counted, printable, scalar
from workbench.cli.options import Anonymous, AsJson, SourceArgument, output, remark
from workbench.cli.sources import reading, warn_if_stale

# The commands that find a culprit, try a fix for it, and make it shareable.

_EXAMINED = (
    "Any SQLite file, or T3's event log or trace; gzipped or not. It is only read. "
    "[default: T3's live database]"
)
ShowValues = Annotated[
    bool, typer.Option("--show-values", help="Print the file's own values, which are masked.")
]


def diagnose(
    source: Annotated[Path | None, typer.Argument(metavar="[SOURCE]", help=_EXAMINED)] = None,
    anonymous: Anonymous = False,
    as_json: AsJson = False,
    tables: Annotated[bool, typer.Option("--tables", help="Print every table too.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Sample nothing, and replay whole threads. Slow.")
    ] = False,
    since: Annotated[
        Path | None,
        typer.Option(metavar="EARLIER.json", help="Say what grew since this diagnosis."),
    ] = None,
    show_values: ShowValues = False,
) -> None:
    """Name what makes a database slow or large, worst first."""
    from workbench.t3.diagnosis.examine import diagnose
    from workbench.t3.files.homes import live_database

    if source is None:
        remark(f"Reading {(source := live_database())}")
    warn_if_stale(source)
    found = diagnose(source, anonymous=anonymous, full=full, since=since, show_values=show_values)
    if as_json:
        output(found.to_json())
    else:
        output(f"{found.text_with_every_table() if tables else found}\n")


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

    warn_if_stale(source)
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
    from workbench.t3.files.scrub import scrub

    with reading(source) as opened:
        events, new_id = scrub(opened, into, thread)
    renamed = f" The thread is now {new_id}." if new_id else ""
    output(printable(f"{into}: {counted(events, 'event')}.{renamed}") + "\n")


# The commands that give space back.


def shrink(
    source: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Any SQLite file, gzipped or not. It is only read."),
    ],
    into: Annotated[
        Path | None, typer.Option(metavar="NEW.sqlite", help="Must not exist yet.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT",
            help="For T3: deleted threads, archived threads, or superseded updates. "
            "WHAT is deleted, archived or superseded. Repeatable.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Measure each saving, and keep no copy.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a smaller, verified copy of a database. Without --drop, it loses nothing."""
    from workbench.shrinking.shrink import VerificationFailed
    from workbench.t3.shrinking.shrink import shrink

    try:
        result = shrink(source, into, drop=drop or (), dry_run=dry_run)
    except VerificationFailed as error:
        remark(f"workbench: {error}")
        raise typer.Exit(1) from None
    output(f"{result.to_json() if as_json else result}\n")


def swap(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The database, which no program may have open.")
    ],
    copy: Annotated[Path, typer.Argument(metavar="COPY", help="What `shrink` made of it.")],
) -> None:
    """Put a shrunk copy in its source's place, and keep the old file. It loses nothing."""
    from workbench.shrinking.swap import swap

    output(f"{swap(file, copy)}\n")
