"""Reading a results file: our own, pytest-benchmark's, or one that a subject knows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from workbench.base.files import read_json
from workbench.base.subjects import study_modules, subject_names
from workbench.base.validation import Number, Scalar, Text, complaint, format_version, validated
from workbench.results.environment import NO_REVISION
from workbench.results.metrics import PROBED, Direction, Kind, Metric, recorded_metric
from workbench.results.presentation import presentation_of
from workbench.results.row import FORMAT, Answers, Note, Row, Setting, is_size
from workbench.results.waste import Holder, Waste

Fields = dict[str, Any]  # of `Results`, by name

# In pytest-benchmark's JSON a test is a study, and may have a `variant` parameter.

_UNSAVED = "UNSERIALIZABLE"

Identity = tuple[str, str, dict[str, Setting]]  # study, variant and parameters


class _Stats(TypedDict):
    median: Number
    data: NotRequired[list[Number]]


class _Benchmark(TypedDict):
    fullname: Text
    params: NotRequired[dict[Text, Any] | None]
    stats: _Stats
    extra_info: NotRequired[dict[Text, Any]]


class _Machine(TypedDict, total=False):
    python_version: Text | None
    sqlite_version: Text | None
    zlib_version: Text | None


class _Commit(TypedDict, total=False):
    id: Text | None
    time: Text | None


class _BenchmarkFile(TypedDict):
    benchmarks: list[_Benchmark]
    machine_info: NotRequired[_Machine]
    commit_info: NotRequired[_Commit]


def _from_pytest_benchmark(root: object, path: Path) -> Fields:
    file = validated(_BenchmarkFile, root, path)
    repeats = Counter(repr(_identity(each)) for each in file["benchmarks"])
    rows: list[Row] = []
    for index, each in enumerate(file["benchmarks"]):
        test, variant, params = _identity(each, by_id=repeats[repr(_identity(each))] > 1)
        params = validated(dict[str, Scalar], params, path, ["benchmarks", index, "params"])
        rows += _rows(each, (test, variant, params), path, ["benchmarks", index, "extra_info"])
    machine, commit = file.get("machine_info", {}), file.get("commit_info", {})
    found = {key.removesuffix("_version"): value for key, value in machine.items()}
    if commit.get("id") not in NO_REVISION:
        found |= {"revision": commit.get("id"), "committed_at": commit.get("time")}
    return {"rows": tuple(rows), "environment": {k: str(v) for k, v in found.items() if v}}


def _identity(benchmark: _Benchmark, *, by_id: bool = False) -> Identity:
    test, _, case = benchmark["fullname"].partition("[")
    params = dict(benchmark.get("params") or {})
    plain = all(isinstance(v, Setting) and not str(v).startswith(_UNSAVED) for v in params.values())
    if by_id or not plain or not params:
        return test, "default", {"case": case.removesuffix("]")} if case else {}
    return test, str(params.pop("variant", "default")), params


def _rows(
    benchmark: _Benchmark, identity: Identity, path: Path, at: list[str | int]
) -> Iterator[Row]:
    stats, extra = benchmark["stats"], benchmark.get("extra_info", {})
    samples = tuple(each * 1e9 for each in stats.get("data", ()))
    yield Row(*identity, "elapsed_ns", stats["median"] * 1e9, "ns", samples, kind="time")
    for name, value in extra.items():
        if str(value).startswith(_UNSAVED):
            fault = "could not be saved by pytest-benchmark; pass it through int()"
            raise complaint(path, [*at, name], fault)
        if (is_size(value) or (value is None and name in PROBED)) and name != "elapsed_ns":
            metric, parts = recorded_metric(name), f"{name}_causes"
            validated(dict[str, Number | None], {name: value}, path, at)
            causes = validated(dict[Text, Number], extra.get(parts, {}), path, [*at, parts])
            yield replace(Row.of(*identity, metric, value), causes=causes)


# Our own format.


class _Row(TypedDict):
    study: Text
    variant: Text
    params: dict[Text, Scalar]
    metric: Text
    value: Number | None
    unit: Text
    samples: NotRequired[list[Number]]
    causes: NotRequired[dict[Text, Number]]
    ceiling: NotRequired[Number | None]
    kind: NotRequired[Kind]
    better: NotRequired[Direction]
    tolerance: NotRequired[Number]
    slack: NotRequired[Number]
    partial: NotRequired[bool]
    callers: NotRequired[dict[Text, dict[Text, Number]]]
    plans: NotRequired[dict[Text, list[Text]]]


class _Answers(TypedDict):
    study: Text
    variant: Text
    params: dict[Text, Scalar]
    digests: dict[Text, Text]


class _Note(TypedDict):
    kind: Text
    study: Text
    text: Text


class _Finding(TypedDict):
    cause: Text
    summary: Text
    advice: Text
    evidence: dict[Text, Any]


class _Holder(TypedDict):
    statement: Text
    caller: Text
    transactions: int
    held_ns: int
    longest_ns: int


class _File(TypedDict):
    """Keys that this release does not know are ignored."""

    format: Annotated[int, format_version(FORMAT)]
    rows: list[_Row]
    environment: NotRequired[dict[Text, Any]]
    notes: NotRequired[list[_Note]]
    settable: NotRequired[dict[Text, list[Text]]]
    references: NotRequired[dict[Text, Text]]
    answers: NotRequired[list[_Answers]]
    callers: NotRequired[dict[Text, dict[Text, Text]]]
    predictions: NotRequired[list[_Row]]
    subjects: NotRequired[dict[Text, Text]]
    findings: NotRequired[list[_Finding]]
    transactions: NotRequired[list[_Holder]]


def read_fields(path: Path) -> Fields:
    root = validated(dict[str, Any], read_json(path), path)
    if "benchmarks" in root:
        return _from_pytest_benchmark(root, path)
    for subject in () if "format" in root else subject_names():
        if imported := presentation_of(subject).import_results(root, path):
            return imported._asdict()
    return _from_our_own(validated(_File, root, path), path)


def _from_our_own(file: _File, path: Path) -> Fields:
    references = file.get("references", {})
    built_in = {
        name: each.subject for name, each in study_modules().items() if name not in references
    }
    subjects = file.get("subjects", built_in)
    rows: dict[object, Row] = {}
    for index, entry in enumerate(file["rows"]):
        row = _row(entry, subjects.get(entry["study"], ""))
        if rows.setdefault(row.key, row) is not row:
            fault = "repeats the study, variant, params and metric of an earlier row"
            raise complaint(path, ["rows", index], fault)
    environment = {
        key: str(validated(Scalar, value, path, ["environment", key]))
        for key, value in file.get("environment", {}).items()
        if isinstance(value, str | int | float)
    }
    notes = tuple(Note(**note) for note in file.get("notes", ()))
    answers = tuple(Answers(**each) for each in file.get("answers", ()))
    settable = file.get("settable", {})
    predictions = (_row(e, subjects.get(e["study"], "")) for e in file.get("predictions", ()))
    return {
        "rows": tuple(rows.values()),
        "environment": environment,
        "notes": notes,
        "settable": settable,
        "references": references,
        "answers": answers,
        "callers": file.get("callers", {}),
        "predictions": tuple(predictions),
        "findings": tuple(Waste(**each) for each in file.get("findings", ())),
        "transactions": tuple(Holder(**each) for each in file.get("transactions", ())),
    }


def _row(entry: _Row, subject: str) -> Row:
    by_name = Metric.undeclared(entry["metric"])
    return Row(
        *(entry["study"], entry["variant"], entry["params"]),
        *(entry["metric"], entry["value"], entry["unit"]),
        samples=tuple(entry.get("samples", ())),
        causes=entry.get("causes", {}),
        ceiling=entry.get("ceiling"),
        kind=entry.get("kind", by_name.kind),
        better=entry.get("better", by_name.better),
        subject=subject,
        tolerance=entry.get("tolerance", 0),
        slack=entry.get("slack", 0),
        callers=entry.get("callers", {}),
        plans=entry.get("plans", {}),
        partial=entry.get("partial", False),
    )
