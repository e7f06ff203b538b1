"""The commands that judge results, or pass them on."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.base.errors import InputError, unknown
from workbench.cli import options
from workbench.cli.options import Measuring, flag, output, path_argument, path_option, repeatable
from workbench.cli.studies import measure

if TYPE_CHECKING:
    from workbench.results.verdict import Verdict

_RESULTS = "A file of results is ours, pytest-benchmark's JSON, or T3's transfer result."

_format = click.option(
    "--format",
    type=click.Choice(["text", "markdown", "html"]),
    default="text",
    help="Markdown suits a pull request, and HTML is a whole page.",
)
_accept = repeatable(
    "--accept",
    metavar="NAME",
    help="An answer that may change, a study or metric that may be missing, `missing` for "
    "any of those, or `all`.",
)


@click.command(epilog=_RESULTS)
@path_argument("base", "BASE.json")
@path_argument("new", "[NEW.json]")
@click.option("--variants", metavar="A,B", help="Compare variant B, of NEW or BASE, with A.")
@_accept
@_format
@click.option(
    "--tolerance", default=0.0, metavar="PERCENT", help="How far an exact metric may rise."
)
@flag("--fail-on-timings", help="A slower timing is a regression too.")
@click.option(
    "--base-revision", metavar="COMMIT", help="Say so if BASE is absent, or from another commit."
)
def compare(
    base: Path,
    new: Path | None,
    variants: str | None,
    accept: Sequence[str],
    format: str,
    tolerance: float,
    fail_on_timings: bool,
    base_revision: str | None,
) -> None:
    """Compare two results, and name the cause of any regression."""
    from workbench.results import comparison
    from workbench.results.environment import NO_REVISION
    from workbench.results.table import Results

    before = Results(()) if base_revision and not base.exists() else Results.load(base)
    verdict = comparison.compare(
        before,
        new,
        variants=variants,
        accept=accept,
        tolerance=tolerance / 100,
        fail_on_timings=fail_on_timings,
    )
    found = verdict.revisions["base"]
    if base_revision and before.rows and not base_revision.startswith(found[: len(base_revision)]):
        origin = "an unknown revision" if found in NO_REVISION else found
        remark = f"The baseline is from {origin}, not from the base commit {base_revision[:12]}."
        verdict = replace(verdict, remarks=[remark, *verdict.remarks])
    _conclude(verdict, format)


@click.command(epilog=_RESULTS)
@path_argument("results", "[RESULTS.json]")
@path_option("--budgets", "FILE", "[default: the workbench's own]")
@repeatable("--study", "studies", metavar="NAME", help="Only this study's budgets.")
@_accept
@_format
@options.measuring
def check(
    results: Path | None,
    budgets: Path | None,
    studies: Sequence[str],
    accept: Sequence[str],
    format: str,
    how: Measuring,
) -> None:
    """Hold results to budgets. Given no results, it measures them."""
    from workbench.results.budgets import SERVER_DEFAULT, judge, read_budgets
    from workbench.results.table import Results

    if results and how.checkout:
        raise InputError("give results to check, or a --checkout to measure, and not both")
    every = read_budgets(budgets or (SERVER_DEFAULT if how.checkout else None))
    budgeted = dict.fromkeys(budget.study for budget in every)
    for study in set(studies) - budgeted.keys():
        raise unknown("budgeted study", study, budgeted)
    chosen = [budget for budget in every if budget.study in (studies or budgeted)]
    if results is None:
        from workbench.experiment.plan import plans_for

        plans, chosen = plans_for(chosen)
        measured = measure(plans, None, how)
    else:
        measured = Results.load(results)
    _conclude(judge(measured, chosen, accept), format)


@click.command(epilog=_RESULTS)
@path_argument("results", "RESULTS.json")
@click.option(
    "--format", default="csv", metavar="NAME", help="csv (default), bencher or github-action."
)
def export(results: Path, format: str) -> None:
    """Print results in another tool's format."""
    from workbench.results.exports import EXPORTS
    from workbench.results.table import Results

    if format not in EXPORTS:
        raise unknown("format", format, EXPORTS)
    output(EXPORTS[format](Results.load(results)))


@click.command()
@path_argument("folder", "FOLDER")
@path_option("--into", "NEW.html", "Must not exist yet.", default="history.html", show_default=True)
def history(folder: Path, into: Path) -> None:
    """Chart each metric by revision, and mark where it stepped.

    FOLDER holds one file of results for each revision.
    """
    from workbench.base.files import new_file
    from workbench.results.history import History

    with new_file(into) as draft:
        draft.write_text(History.load(folder).to_html(), encoding="utf-8")
    output(f"{into}\n")


def _conclude(verdict: "Verdict", format: str) -> None:
    forms = {"markdown": verdict.to_markdown, "html": verdict.to_html}
    output(forms[format]() if format in forms else f"{verdict!r}\n")
    sys.exit(0 if verdict else 1)
