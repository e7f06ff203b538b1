"""The commands for a database file: find what fills it, try a fix, and give space back."""

import gc
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from workbench.base.errors import InputError
from workbench.base.text import scalar
from workbench.cli import options
from workbench.cli.options import flag, output, path_argument, path_option, remark, repeatable
from workbench.cli.sources import warn_if_stale


@click.command()
@path_argument("source", "[SOURCE]")
@options.anonymous
@options.as_json
@flag("--tables", help="Print every table too.")
@flag("--full", help="Sample nothing, and replay whole threads. Slow.")
@path_option("--since", "EARLIER.json", "Say what grew since this diagnosis.")
@flag("--show-values", help="Print the file's own values, which are masked.")
def diagnose(
    source: Path | None,
    anonymous: bool,
    as_json: bool,
    tables: bool,
    full: bool,
    since: Path | None,
    show_values: bool,
) -> None:
    """Name what makes a database slow or large, worst first.

    SOURCE is any SQLite file, or T3's event log or trace, gzipped or not. It is only read.
    Without it, T3's live database is read.
    """
    # Imports and parsed rows make many objects and little garbage, which is slow to look for.
    click.get_current_context().call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(100_000)
    from workbench.base.subjects import live_database
    from workbench.diagnosis.examine import diagnose

    if source is None:
        remark(f"Reading {(source := live_database())}")
    warn_if_stale(source)
    found = diagnose(source, anonymous=anonymous, full=full, since=since, show_values=show_values)
    if as_json:
        output(found.to_json())
    else:
        output(f"{found.text_with_every_table() if tables else found}\n")


@click.command("try-fix")
@path_argument("source", "SOURCE")
@click.option("--query", metavar="SQL", required=True, help="The slow query.")
@repeatable("--index", metavar="SQL", help="A CREATE INDEX statement.")
@click.option("--rewrite", metavar="SQL", help="A query that should give the same rows.")
@repeatable("--set", "settings", metavar="NAME=VALUE", help="The value of :NAME.")
@options.as_json
def try_fix(
    source: Path,
    query: str,
    index: Sequence[str],
    rewrite: str | None,
    settings: Sequence[str],
    as_json: bool,
) -> None:
    """Try an index or a rewritten query on a copy. Exits 1 if the rows change.

    SOURCE is any SQLite file, or T3's event log, gzipped or not. It is only read.
    """
    from workbench.tuning.try_fix import try_fix

    warn_if_stale(source)
    params = {}
    for name, equals, value in (each.partition("=") for each in settings):
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {name!r}")
        params[name] = scalar(value)
    trial = try_fix(source, query, index=index, rewrite=rewrite, params=params)
    output(f"{json.dumps({'format': 1} | asdict(trial)) if as_json else trial}\n")
    if not trial.identical:
        sys.exit(1)


@click.command()
@path_argument("source", "FILE")
@path_option("--into", "NEW.sqlite", "Must not exist yet.")
@repeatable(
    "--drop",
    metavar="WHAT",
    help="For T3: deleted threads, archived threads, or superseded updates. "
    "WHAT is deleted, archived or superseded.",
)
@flag("--dry-run", help="Measure each saving, and keep no copy.")
@options.as_json
def shrink(
    source: Path, into: Path | None, drop: Sequence[str], dry_run: bool, as_json: bool
) -> None:
    """Write a smaller, verified copy of a database. Without --drop, it loses nothing.

    FILE is any SQLite file, gzipped or not. It is only read.
    """
    from workbench.shrinking.shrink import VerificationFailed, shrink

    try:
        result = shrink(source, into, drop=drop, dry_run=dry_run)
    except VerificationFailed as error:
        remark(f"workbench: {error}")
        sys.exit(1)
    output(f"{result.to_json() if as_json else result}\n")


@click.command()
@path_argument("file", "FILE")
@path_argument("copy", "COPY")
def swap(file: Path, copy: Path) -> None:
    """Put a shrunk copy in its source's place, and keep the old file. It loses nothing.

    FILE is the database, which no program may have open. COPY is what `shrink` made of it.
    """
    from workbench.shrinking.swap import swap

    output(f"{swap(file, copy)}\n")
