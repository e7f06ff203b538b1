"""The commands that run studies, and the one that opens the notebooks."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench import bundled
from workbench.base.disk_space import OutOfSpace
from workbench.base.errors import InputError
from workbench.base.files import staged
from workbench.cli import options
from workbench.cli.options import (
    Measuring,
    exit_on_failures,
    flag,
    output,
    parse_settings,
    path_option,
    remark,
    remark_on_recording,
    repeatable,
)
from workbench.cli.sources import SOURCE, warn_if_stale

if TYPE_CHECKING:
    from workbench.diagnosis.result import Diagnosis
    from workbench.experiment.plan import SweepPlan
    from workbench.results.table import Results

_BROKEN = ("damaged-pages", "unreadable-rows", "missing-key")
_OPTION_FOR_A_FILE = {".json": "--results"} | dict.fromkeys(
    (".sqlite", ".sqlite3", ".db", ".jsonl", ".ndjson"), "--source"
)

_source = path_option("--source", "SOURCE", SOURCE)
_full = flag("--full", help="Sweep to the largest sizes; takes minutes.")
_variants = repeatable(
    "--variant", "variants", metavar="NAME", help="Only this variant, or module:name."
)


@click.command()
@click.argument("studies", metavar="[STUDY]...", nargs=-1)
@_source
@repeatable(
    "--results",
    metavar="FILE",
    help="Measure nothing, and show what `--json` gave earlier. Two are compared.",
)
@flag("--markdown", help="With --results, print Markdown and write nothing.")
@path_option("--out", "DIR", "Where to write.", default="report", show_default=True)
@_full
@options.anonymous
@_variants
@options.measuring
def report(
    studies: Sequence[str],
    source: Path | None,
    results: Sequence[str],
    markdown: bool,
    out: Path,
    full: bool,
    anonymous: bool,
    variants: Sequence[str],
    how: Measuring,
) -> None:
    """Write a self-contained index.html, and results.json. By default, of every study."""
    if results:
        from workbench.reports.saved import shown, write_saved

        if studies or source or variants or full or anonymous or how.checkout:
            raise InputError("--results measures nothing, and takes only --out or --markdown")
        files = [Path(each).expanduser() for each in results]
        output(shown(files)[0].to_markdown() if markdown else f"{write_saved(files, out)}\n")
        return
    if markdown:
        raise InputError("--markdown is for --results")
    for name in studies:
        if meant := _OPTION_FOR_A_FILE.get(Path(name).suffix):
            raise InputError(f"{name} names a file, not a study; use {meant} {name}")

    from workbench.experiment.plan import make_plans
    from workbench.reports.folder import check_destination
    from workbench.reports.report import write_report

    is_live = bool(how.checkout)
    plans = make_plans(studies, variants, full=full, on_source=source is not None, live=is_live)
    check_destination(out)
    diagnosis = alias = None
    if source:
        from workbench.diagnosis import names
        from workbench.diagnosis.examine import examine

        warn_if_stale(source)
        naming = names.Anonymous() if anonymous else names.Names()
        diagnosis = examine(source, naming, full=full)
        alias = partial(naming.id, "thread") if anonymous else None
    measuring = partial(measure, plans, source, how, alias=alias, predicts=is_live)
    if diagnosis and not (studies or variants or is_live):
        measured = _if_it_can_be_studied(diagnosis, measuring)
    else:
        try:
            measured = measuring()
        except InputError as error:
            if not diagnosis or diagnosis.totals.get("events") or isinstance(error, OutOfSpace):
                raise
            hint = "for a page of this file's diagnosis, name no study, variant or checkout"
            raise InputError(f"{error}. Studies need T3's events: {hint}") from None
    output(f"{write_report(measured, [plan.study for plan in plans], out, diagnosis)}\n")
    exit_on_failures(measured)


def _if_it_can_be_studied(diagnosis: "Diagnosis", measuring: Callable[[], "Results"]) -> "Results":
    """Studies need T3's events, and readable ones. Without them a report is its diagnosis."""
    from workbench.results.environment import runtime
    from workbench.results.row import Note
    from workbench.results.table import Results

    why = "they replay T3's events, and this file has none"
    if diagnosis.totals.get("events"):
        try:
            return measuring()
        except InputError as error:
            is_broken = any(each.cause in _BROKEN for each in diagnosis.findings)
            if isinstance(error, OutOfSpace) or not is_broken:
                raise
            remark(str(error))
            why = "some of the file's events cannot be read"
    remark(text := f"No study was run: {why}.")
    return Results((), runtime() | {"source": diagnosis.source}, (Note("source", "", text),))


@click.command("list")
def list_studies() -> None:
    """List the studies, with their parameters and variants."""
    from workbench.experiment.listing import listing

    output(listing())


@click.command()
@click.argument("study")
@repeatable("--set", "settings", metavar="KEY=V1,V2", help="Values of a parameter.")
@_variants
@_source
@options.as_json
@_full
@options.keep
@path_option("--profiles", "NEW_DIR", "Also write Perfetto traces and flame graphs here.")
@flag("--causes", help="Also show the statements or fields behind each cost.")
@options.measuring
def run(
    study: str,
    settings: Sequence[str],
    variants: Sequence[str],
    source: Path | None,
    as_json: bool,
    full: bool,
    keep: Path | None,
    profiles: Path | None,
    causes: bool,
    how: Measuring,
) -> None:
    """Run one study, given by its name or as module:name."""
    from workbench.experiment.plan import make_plan
    from workbench.results.summary import causes_text

    if source:
        warn_if_stale(source)
    # A user's own variant may print.
    with redirect_stdout(sys.stderr):
        values = parse_settings(settings)
        plan = make_plan(study, variants or None, values, full=full, on_source=source is not None)
        results = measure([plan], source, how, profiles=profiles, keep=keep)
    output(results.to_json() if as_json else f"{results!r}\n")
    if causes and not as_json:  # JSON always holds them
        output(f"\n{causes_text(results.rows, results.callers)}\n")
    if keep:
        remark_on_recording(keep)
    exit_on_failures(results)


def measure(
    plans: Sequence["SweepPlan"],
    source: Path | None,
    how: Measuring,
    *,
    profiles: Path | None = None,
    alias: Callable[[str], str] | None = None,
    **live: object,
) -> "Results":
    from workbench.base.files import refuse_existing
    from workbench.experiment.executors import dask_cluster
    from workbench.experiment.sweep import run_plans

    if profiles:
        refuse_existing(profiles)
    jobs = how.jobs or min(os.cpu_count() or 1, 8)
    with dask_cluster(how.scheduler) if how.scheduler else nullcontext() as executor:
        results = run_plans(
            plans,
            source,
            how.live_options() | live,
            jobs=jobs,
            executor=executor,
            fresh=how.fresh,
            resumes=True,
            profiles=profiles,
            alias=alias,
        )
    for note in (note for note in results.notes if note.kind == "resumed"):
        remark(f"{note.study}: {note.text}")
    return results


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("passed_on", metavar="", nargs=-1, type=click.UNPROCESSED)
def lab(passed_on: Sequence[str]) -> None:
    """Open JupyterLab on ./notebooks, copying them here if absent.

    Any other option, such as --no-browser or --port, goes to JupyterLab.
    """
    from jupyterlab.labapp import LabApp

    folder = Path("notebooks")
    folder.mkdir(exist_ok=True)
    tour, ours = folder / "00-tour.ipynb", sorted(bundled.NOTEBOOKS.glob("*.ipynb"))
    absent = [each for each in ours if not (folder / each.name).exists()]
    for notebook in absent:
        with staged(folder / notebook.name) as draft:
            shutil.copyfile(notebook, draft)
        remark(f"Copied {folder / notebook.name}")
    index = tour.read_text(encoding="utf-8", errors="replace")
    if any(each.name not in index for each in absent if each.name != tour.name):
        remark(
            f"Your {tour} was kept, and its index lacks these. For this release's tour, "
            "rename or delete yours and run `workbench lab` again."
        )
    # The working directory stays the root, so that files beside the notebooks can be opened too.
    arguments = [
        f"--LabApp.default_url=/lab/tree/{tour.as_posix()}",
        "--ServerApp.jpserver_extensions=workbench.notebook.saving=True",
        *passed_on,
    ]
    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]
