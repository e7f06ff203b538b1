"""The commands that judge results, or pass them on."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.base.errors import InputError, unknown
from workbench.cli.options import (
    Checkout,
    Fresh,
    HeapCauses,
    Jobs,
    Node,
    Scheduler,
    live_options,
    output,
)
from workbench.cli.studies import measure

if TYPE_CHECKING:
    from workbench.results.verdict import Verdict

_RESULTS = "Our results, pytest-benchmark's JSON, or T3's transfer result."


class Format(StrEnum):
    text = "text"
    markdown = "markdown"


FormatOption = Annotated[Format, typer.Option("--format", help="Markdown suits a pull request.")]
Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="An answer that may change, a study or metric that may be missing, `missing` for "
        "any of those, or `all`. Repeatable.",
    ),
]


def compare(
    base: Annotated[Path, typer.Argument(metavar="BASE.json", help=_RESULTS)],
    new: Annotated[Path | None, typer.Argument(metavar="[NEW.json]")] = None,
    variants: Annotated[
        str | None, typer.Option(metavar="A,B", help="Compare variant B, of NEW or BASE, with A.")
    ] = None,
    accept: Accept = None,
    format: FormatOption = Format.text,
    tolerance: Annotated[
        float, typer.Option(metavar="PERCENT", help="How far an exact metric may rise.")
    ] = 0,
    fail_on_timings: Annotated[
        bool, typer.Option("--fail-on-timings", help="A slower timing is a regression too.")
    ] = False,
    base_revision: Annotated[
        str | None,
        typer.Option(metavar="COMMIT", help="Say so if BASE is absent, or from another commit."),
    ] = None,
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
        accept=accept or (),
        tolerance=tolerance / 100,
        fail_on_timings=fail_on_timings,
    )
    found = verdict.revisions["base"]
    if base_revision and before.rows and not base_revision.startswith(found[: len(base_revision)]):
        origin = "an unknown revision" if found in NO_REVISION else found
        remark = f"The baseline is from {origin}, not from the base commit {base_revision[:12]}."
        verdict = replace(verdict, remarks=[remark, *verdict.remarks])
    _conclude(verdict, format)


def check(
    results: Annotated[
        Path | None, typer.Argument(metavar="[RESULTS.json]", help=f"{_RESULTS} [default: measure]")
    ] = None,
    budgets: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: the workbench's own]")
    ] = None,
    studies: Annotated[
        list[str] | None,
        typer.Option("--study", metavar="NAME", help="Only this study's budgets. Repeatable."),
    ] = None,
    accept: Accept = None,
    format: FormatOption = Format.text,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    checkout: Checkout = None,
    node: Node = None,
    heap_causes: HeapCauses = False,
) -> None:
    """Hold results to budgets."""
    from workbench.results.budgets import SERVER_DEFAULT, judge, read_budgets
    from workbench.results.table import Results

    if results and checkout:
        raise InputError("give results to check, or a --checkout to measure, and not both")
    every = read_budgets(budgets or (SERVER_DEFAULT if checkout else None))
    budgeted = dict.fromkeys(budget.study for budget in every)
    for study in set(studies or ()) - budgeted.keys():
        raise unknown("budgeted study", study, budgeted)
    chosen = [budget for budget in every if budget.study in (studies or budgeted)]
    if results is None:
        from workbench.experiment.plan import plans_for

        plans, chosen = plans_for(chosen)
        measured = measure(
            plans, None, live_options(checkout, node, heap_causes), jobs, scheduler, fresh=fresh
        )
    else:
        measured = Results.load(results)
    _conclude(judge(measured, chosen, accept or ()), format)


def export(
    results: Annotated[Path, typer.Argument(metavar="RESULTS.json", help=_RESULTS)],
    format: Annotated[
        str, typer.Option("--format", metavar="NAME", help="csv, bencher or github-action.")
    ] = "csv",
) -> None:
    """Print results in another tool's format."""
    from workbench.results.exports import EXPORTS
    from workbench.results.table import Results

    if format not in EXPORTS:
        raise unknown("format", format, EXPORTS)
    output(EXPORTS[format](Results.load(results)))


def history(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Of results, one a revision.")],
    into: Annotated[Path, typer.Option(metavar="NEW.html", help="Must not exist yet.")] = Path(
        "history.html"
    ),
) -> None:
    """Chart each metric by revision, and mark where it stepped."""
    from workbench.base.files import new_file
    from workbench.results.history import History

    with new_file(into) as draft:
        draft.write_text(History.load(folder).to_html(), encoding="utf-8")
    output(f"{into}\n")


def _conclude(verdict: "Verdict", format: Format) -> None:
    output(verdict.to_markdown() if format is Format.markdown else f"{verdict!r}\n")
    raise typer.Exit(0 if verdict else 1)
