"""pytest-benchmark's JSON as results. A test is a study, and may have a `variant` parameter."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired

from typing_extensions import TypedDict

from workbench.results.document import Document
from workbench.results.environment import NO_REVISION
from workbench.results.metrics import PROBED, Metric
from workbench.results.row import Row, Setting, is_size
from workbench.validation import Number, Scalar, Text, complaint, validated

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


class _File(TypedDict):
    benchmarks: list[_Benchmark]
    machine_info: NotRequired[_Machine]
    commit_info: NotRequired[_Commit]


def from_pytest_benchmark(root: object, path: Path) -> Document:
    file = validated(_File, root, path)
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
    return Document(tuple(rows), {key: str(value) for key, value in found.items() if value})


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
            metric, parts = PROBED.get(name) or Metric.undeclared(name), f"{name}_causes"
            validated(dict[str, Number | None], {name: value}, path, at)
            causes = validated(dict[Text, Number], extra.get(parts, {}), path, [*at, parts])
            yield replace(Row.of(*identity, metric, value), causes=causes)
