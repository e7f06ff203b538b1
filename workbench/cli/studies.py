"""The commands that run studies, and the one that opens the notebooks."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench import bundled
from workbench.base.disk_space import OutOfSpace
from workbench.base.errors import InputError
from workbench.base.files import staged
from workbench.cli.options import (
    Anonymous,
    AsJson,
    Checkout,
    Fresh,
    Full,
    HeapCauses,
    Jobs,
    Keep,
    Node,
    Scheduler,
    SourceOption,
    Variants,
    exit_on_failures,
    live_options,
    output,
    parse_settings,
    remark,
    remark_on_recording,
)
from workbench.cli.sources import warn_if_stale

if TYPE_CHECKING:
    from workbench.diagnosis.result import Diagnosis
    from workbench.experiment.plan import SweepPlan
    from workbench.results.table import Results

# The commands that run studies.

_BROKEN = ("damaged-pages", "unreadable-rows", "missing-key")


def report(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY]...", help="[default: all]")
    ] = None,
    source: SourceOption = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path("report"),
    full: Full = False,
    anonymous: Anonymous = False,
    variants: Variants = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    checkout: Checkout = None,
    node: Node = None,
    heap_causes: HeapCauses = False,
) -> None:
    """Write a self-contained index.html, and results.json."""
    from workbench.experiment.plan import make_plans
    from workbench.reports.report import check_destination, write_report

    live = live_options(checkout, node, heap_causes) | {"predicts": bool(checkout)}
    on = {"on_source": source is not None, "live": bool(checkout)}
    plans = make_plans(studies or (), variants or (), full=full, **on)
    check_destination(out)
    diagnosis = alias = None
    if source:
        from workbench.diagnosis import names
        from workbench.t3.diagnosis.examine import examine

        warn_if_stale(source)
        naming = names.Anonymous() if anonymous else names.Names()
        diagnosis, alias = examine(source, naming, full=full), naming.thread if anonymous else None
    measuring = partial(measure, plans, source, live, jobs, scheduler, fresh=fresh, alias=alias)
    if diagnosis and not (studies or variants or checkout):
        results = _if_it_can_be_studied(diagnosis, measuring)
    else:
        results = measuring()
    output(f"{write_report(results, [plan.study for plan in plans], out, diagnosis)}\n")
    exit_on_failures(results)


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


def list_studies() -> None:
    """List the studies, with their parameters and variants."""
    from workbench.experiment.catalog import studies
    from workbench.results.metrics import show_setting

    for study in studies():
        lines = [f"{study.name}: {study.question}"]
        variants = dict.fromkeys(variant.name for variant in study.variants)
        lines.append(f"  variants: {', '.join(variants)}" if variants else "  needs --checkout")
        for each in study.parameters:
            quick, full = (",".join(map(show_setting, each.values(full=f))) for f in (False, True))
            longer = f"; --full: {full}" if full != quick else ""
            lines.append(f"  {each.name}={quick}  ({each.about}{longer})")
        if study.on_source is not None:
            names = [each.name for each in study.on_source.get("parameters", study.parameters)]
            lines.append(f"  with --source: {', '.join(['thread', *names])}")
        output("\n".join(lines) + "\n\n")


def run(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A name, or module:name.")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=V1,V2", help="Values of a parameter. Repeatable."),
    ] = None,
    variants: Variants = None,
    source: SourceOption = None,
    as_json: AsJson = False,
    full: Full = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    fresh: Fresh = False,
    checkout: Checkout = None,
    node: Node = None,
    heap_causes: HeapCauses = False,
    keep: Keep = None,
    profiles: Annotated[
        Path | None,
        typer.Option(metavar="NEW_DIR", help="Also write Perfetto traces and flame graphs here."),
    ] = None,
    causes: Annotated[
        bool, typer.Option("--causes", help="Also show the statements or fields behind each cost.")
    ] = False,
) -> None:
    """Run one study."""
    from workbench.experiment.plan import make_plan
    from workbench.results.summary import causes_text

    if source:
        warn_if_stale(source)
    # A user's own variant may print.
    with redirect_stdout(sys.stderr):
        values = parse_settings(settings or ())
        plan = make_plan(study, variants, values, full=full, on_source=source is not None)
        live = live_options(checkout, node, heap_causes) | {"keep": keep}
        results = measure([plan], source, live, jobs, scheduler, fresh=fresh, profiles=profiles)
    output(results.to_json() if as_json else f"{results!r}\n")
    if causes and not as_json:  # JSON always holds them
        output(f"\n{causes_text(results.rows, results.callers)}\n")
    if keep:
        remark_on_recording(keep)
    exit_on_failures(results)


def measure(
    plans: Sequence["SweepPlan"],
    source: Path | None,
    live: Mapping[str, object],
    jobs: int | None,
    scheduler: str | None,
    *,
    fresh: bool,
    profiles: Path | None = None,
    alias: Callable[[str], str] | None = None,
) -> "Results":
    from workbench.base.files import refuse_existing
    from workbench.experiment.executors import dask_cluster
    from workbench.experiment.resume import FinishedPoints
    from workbench.experiment.sweep import run_plans

    if profiles:
        refuse_existing(profiles)
    references = (each for plan in plans for each in plan.references.values())
    kept = FinishedPoints(source, references, fresh=fresh)
    jobs = jobs or min(os.cpu_count() or 1, 8)
    with dask_cluster(scheduler) if scheduler else nullcontext() as executor:
        results = run_plans(
            plans,
            source,
            live,
            jobs=jobs,
            executor=executor,
            kept=kept,
            profiles=profiles,
            alias=alias,
        )
    for note in (note for note in results.notes if note.kind == "resumed"):
        remark(f"{note.study}: {note.text}")
    return results


# The command that opens the notebooks.


def lab(context: typer.Context) -> None:
    """Open JupyterLab on ./notebooks, copying them here if absent.

    Any other option, such as --no-browser or --port, goes to JupyterLab.
    """
    from jupyterlab.labapp import LabApp

    folder = Path("notebooks")
    folder.mkdir(exist_ok=True)
    for notebook in sorted(bundled.NOTEBOOKS.glob("*.ipynb")):
        if not (folder / notebook.name).exists():
            with staged(folder / notebook.name) as draft:
                shutil.copyfile(notebook, draft)
            remark(f"Copied {folder / notebook.name}")
    # The working directory stays the root, so that files beside the notebooks can be opened too.
    arguments = ["--LabApp.default_url=/lab/tree/notebooks/00-tour.ipynb", *context.args]
    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]
