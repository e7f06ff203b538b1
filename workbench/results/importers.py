"""Reading a results file: our own, pytest-benchmark's, or one that a subject knows."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from workbench.files import read_json
from workbench.plugins import Hook, study_modules
from workbench.results.document import FORMAT, Document
from workbench.results.metrics import Direction, Kind, Metric
from workbench.results.pytest_benchmark import from_pytest_benchmark
from workbench.results.row import Answers, Note, Row
from workbench.validation import Number, Scalar, Text, complaint, format_version, validated

Importer = Callable[[dict[str, Any], Path], Document | None]  # None if the file is not its kind
_IMPORTER = Hook[Importer]("import_results", lambda *_: None)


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


def read_results(path: Path) -> Document:
    root = validated(dict[str, Any], read_json(path), path)
    if "benchmarks" in root:
        return from_pytest_benchmark(root, path)
    for importer in () if "format" in root else _IMPORTER.of_each():
        if document := importer(root, path):
            return document
    return _from_our_own(validated(_File, root, path), path)


def _from_our_own(file: _File, path: Path) -> Document:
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
    return Document(
        *(tuple(rows.values()), environment, notes, settable, references, answers),
        callers=file.get("callers", {}),
        predictions=tuple(predictions),
    )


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
        callers=entry.get("callers", {}),
        plans=entry.get("plans", {}),
    )
