"""The commands that ask what a change cost, and which commit made it."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.errors import InputError
from workbench.cli import options
from workbench.cli.options import flag, output, parse_settings, path_option, remark, repeatable

if TYPE_CHECKING:
    from workbench.revisions.sides import Job


class _WithACommand(click.Command):
    """All that follows `--` is the user's command, however many revisions came before."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        place = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:place])
        ctx.params["command"] = args[place + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def _job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.as_json,
        flag("--fresh", help="Reuse no earlier results of a revision."),
        click.option("--node", metavar="PATH", help="The Node to run T3 on. [default: from PATH]"),
        repeatable("--accept", metavar="STUDY:METRIC", help="A cost that may rise."),
        options.databases,
        repeatable("--scenario", "scenarios", metavar="NAME", help="Only this, or module:name."),
        repeatable("--set", "settings", metavar="n=V1,V2", help="Sizes; in a command, as {n}."),
        click.option(
            "--install", default="", metavar="CMD", help="Prepares each scratch worktree."
        ),
    ):
        command = option(command)
    return command


def _job(command: Sequence[str], settings: Sequence[str], **given: Any) -> "Job":
    from workbench.revisions.diff import job_of

    return job_of(command, given | {"set": parse_settings(settings)})


@click.command(cls=_WithACommand)
@click.argument("base")
@click.argument("new", required=False)
@_job_options
@flag("--must-exercise", help="Fail if under a quarter of the changed lines ran.")
@flag("--markdown", help="Print Markdown, for a pull request.")
@path_option("--page", "NEW.html", "Also write a page. It must not exist yet.")
@path_option("--save", "NEW.json", "Also write the JSON, for `report --results`.")
def diff(
    base: str,
    new: str | None,
    fresh: bool,
    as_json: bool,
    markdown: bool,
    page: Path | None,
    save: Path | None,
    **given: Any,
) -> None:
    """Say what a change cost, at which line, and what of it did not run. Exits 1 on a regression.

    BASE and NEW are revisions or ready folders; NEW is the working tree by default. Without a
    command, T3's scenarios are played. workbench.toml can hold these options.
    """
    from workbench.base.files import new_file, refuse_existing
    from workbench.revisions.diff import CommandFailed, diff_with

    if as_json and markdown:
        raise InputError("give --json or --markdown, not both")
    for path in filter(None, (page, save)):
        refuse_existing(path)
    try:
        with redirect_stdout(sys.stderr):
            found = diff_with(base, new, _job(**given), fresh)
    except CommandFailed as error:
        remark(f"workbench: {error}")
        sys.exit(1)
    output(found.to_markdown() if markdown else f"{found.to_json() if as_json else found}\n")
    for target, make in ((page, found.to_html), (save, found.to_json)):
        if target:
            with new_file(target) as draft:
                draft.write_text(make(), encoding="utf-8", errors="replace")
    sys.exit(0 if found else 1)


@click.command(cls=_WithACommand)
@click.argument("good")
@click.argument("bad")
@_job_options
def bisect(good: str, bad: str, fresh: bool, as_json: bool, **given: Any) -> None:
    """Find the commit behind the largest change between two revisions. Broken ones are skipped."""
    from workbench.revisions.bisect import bisect_with

    with redirect_stdout(sys.stderr):
        found = bisect_with(good, bad, _job(**given), fresh)
    output(f"{found.to_json() if as_json else found}\n")
    sys.exit(0 if found else 1)
