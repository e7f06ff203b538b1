"""What a command printed with `--json`, read back and made a page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from workbench.base.errors import InputError
from workbench.base.files import read_json
from workbench.base.text import show, show_change
from workbench.base.validation import Number, complaint, format_version, rebuilt, validated
from workbench.diagnosis.finding import Finding, Layout, Panel, Record, Saving, Table
from workbench.diagnosis.result import Diagnosis
from workbench.display.displayed import Displayed
from workbench.reports.folder import DATA, write_folder
from workbench.reports.recording import Recorded
from workbench.results.comparison import compare
from workbench.results.metrics import label, unit_of
from workbench.results.row import RECORDED
from workbench.results.table import Results
from workbench.results.verdict import Verdict
from workbench.revisions.result import Diff, Problem
from workbench.sqlite.files import is_database
from workbench.tuning.result import Tuning

Saved = Results | Diff | Tuning | Diagnosis
_Format = Annotated[int, format_version(1)]
_KINDS = (
    "--results takes a report's results.json, pytest-benchmark's JSON, or what run, record, diff, "
    "tune or diagnose prints with --json"
)
_AN_OLDER_TUNING = (
    "An earlier release saved this. It did not check what a change could break outside the "
    "recording, so tune it again before you follow it."
)


def load_saved(path: Path) -> Saved:
    try:
        root = validated(Record, read_json(path), path)
    except InputError:
        if is_database(path) or (path.is_file() and path.suffix in (".jsonl", ".ndjson")):
            raise InputError(f"{path}: a database or a log, not results; use --source") from None
        raise
    if "reach" in root:
        return _diff(root, path)
    if "unchanged" in root:
        return _tuning(root, path)
    if "totals" in root:
        return _diagnosis(root, path)
    try:
        return Results.load(path)
    except InputError as error:
        if root.keys() & {"rows", "benchmarks"}:
            raise
        fault = f"{path}: no page shows this kind of file" if "rows is" in str(error) else error
        raise InputError(f"{fault}. {_KINDS}") from None


def shown(sources: Sequence[Path]) -> tuple[Displayed, Saved]:
    """What to show, and the last file's contents. Two files are compared."""
    *earlier, last = map(load_saved, sources)
    if not earlier:
        if isinstance(last, Results) and RECORDED in last.distinct("study"):
            return Recorded(last), last
        return last, last
    if earlier[1:] or not (isinstance(earlier[0], Results) and isinstance(last, Results)):
        raise InputError("give --results once, or twice to compare two runs, reports or recordings")
    return compare(earlier[0], last), last


def write_saved(sources: Sequence[Path], folder: Path) -> Path:
    page, saved = shown(sources)
    is_there = [(folder / DATA).exists() and (folder / DATA).samefile(each) for each in sources]
    if isinstance(page, Verdict):
        side = "base" if is_there[0] else "new"
        said = (
            f"The {DATA} beside this page holds only the {side} run. "
            "To make this page again, give both files with --results."
        )
        page = replace(page, remarks=[*page.remarks, said])
    if isinstance(page, Results):
        from workbench.reports.report import report_html, studies_in

        html = report_html(page, studies_in(page))
    else:
        html = page.to_html()
    return write_folder(folder, html, None if any(is_there) else saved.to_json())


class _Change(TypedDict):
    metric: str
    before: Number
    after: Number


class _Diff(TypedDict):
    format: _Format
    passed: bool
    changes: list[_Change]


def _diff(root: Record, path: Path) -> Diff:
    """Only the format's first keys are needed. What a file does not say is left unsaid."""
    file = validated(_Diff, root, path)

    def filled(change: Record) -> Record:
        unit = unit_of(change["metric"])
        text = show_change(change["before"], change["after"], unit)
        is_accepted = file["passed"] and change.get("direction") == "regression"
        absent: Record = {"stack": [], "accepted": is_accepted, "unit": unit, "text": text}
        return absent | {"cause_moved": ""} | change

    absent: Record = {"problems": [], "growing": [], "remarks": [], "names": ["base", "new"]}
    absent |= {"why_no_reach": "the file does not say", "ran_only_in_new_tests": 0, "only_edit": ""}
    absent |= {"must_exercise": False, "of_scenarios": False}
    diff = rebuilt(Diff, absent | root | {"changes": [*map(filled, root["changes"])]}, path)
    if diff.verdict == "passed" and diff and not file["passed"]:
        why = Problem("missing", "", "", "It did not pass, and the file does not say why.", "")
        return replace(diff, problems=[*diff.problems, why])
    return diff


def _tuning(root: Record, path: Path) -> Tuning:
    """The first release's files lack some keys."""

    def filled(node: Any) -> Any:
        if isinstance(node, list):
            return [*map(filled, node)]
        if not isinstance(node, dict):
            return node
        absent: Record = {"page_reads": None} if "vm_steps" in node else {}
        absent |= {"risks": [], "replaces": None} if "identical" in node else {}
        return absent | {key: filled(value) for key, value in node.items()}

    validated(_Format, root.get("format"), path, ["format"])
    absent: Record = {"unread": [], "unsafe": [], "near_misses": [], "setup": None}
    tuning = rebuilt(Tuning, absent | filled(root), path)
    is_older = "unsafe" not in root
    return replace(tuning, remarks=(_AN_OLDER_TUNING, *tuning.remarks)) if is_older else tuning


class _Finding(TypedDict):
    cause: str
    summary: str
    evidence: Record
    advice: str
    weight: float
    saving: Saving | None


class _Layout(TypedDict):
    overview: str
    headline_tables: list[str]
    panels: list[Panel]
    has_content: bool


class _Diagnosis(TypedDict):
    format: _Format
    source: str
    totals: Record
    findings: list[_Finding]
    tables: dict[str, Table]
    unexamined: list[str]
    layout: NotRequired[_Layout]
    written_at: NotRequired[str | None]
    growth: NotRequired[Record | None]


def _diagnosis(root: Record, path: Path) -> Diagnosis:
    file = rebuilt(_Diagnosis, root, path)
    totals, tables = file["totals"], file["tables"]
    sums = (f"{label(k)} {show(n, unit_of(k))}" for k, n in totals.items() if isinstance(n, int))
    plain = Layout(f"{', '.join(sums)}.", list(tables)[:3])
    layout = Layout(**file["layout"]) if "layout" in file else plain
    try:
        findings = [Finding(**each) for each in file["findings"]]  # type: ignore[arg-type]
        found = Diagnosis(file["source"], totals, findings, tables, file["unexamined"], [], layout)
        found.page_blocks()  # evidence and rows have keys of their own, which only this checks
    except (KeyError, TypeError, AttributeError) as error:
        raise complaint(path, [], f"has a table or finding that cannot be shown: {error}") from None
    return replace(found, written_at=file.get("written_at"), growth=file.get("growth"))
