"""The commands that give space back."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.options import AsJson, output, remark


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
    from workbench.shrinking.job import VerificationFailed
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
    from workbench.shrinking.swapping import swap

    output(f"{swap(file, copy)}\n")
