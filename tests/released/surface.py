"""What a program can reach through the workbench's public names, as plain data.

`python tests/released/surface.py` printed `stored/surface.json` at the release.
"""

import dataclasses
import inspect
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

import workbench as wb
from workbench.cli import app
from workbench.pytest_plugin import costs

SAMPLE = Path(__file__).parent / "stored" / "scrubbed.jsonl.gz"


def signature(function):
    """Each parameter's name, kind and whether it is optional, with its default if that is plain."""
    return [
        [each.name, each.kind.name, *_default(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _default(value):
    if value is inspect.Parameter.empty:
        return []
    return [value if isinstance(value, str | int | float | None) else "(an object)"]


def members(value):
    """Public attributes, with a signature for those that are our own methods."""
    kind = value if isinstance(value, type) else type(value)
    names = {*dir(value), *(f.name for f in _fields(kind))}
    return {
        name: signature(found) if _is_ours(found := getattr(kind, name, None)) else None
        for name in sorted(names)
        if not name.startswith("_") and name not in dir(tuple)
    }


def _fields(kind):
    return dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()


def _is_ours(member):
    return inspect.isroutine(member) and getattr(member, "__module__", "").startswith("workbench")


def returned_objects():
    scribe, points = wb.Scribe("mine"), []

    def measure(point):
        points.append(point)
        yield wb.Reading("cost", point["n"] + len(points))
        yield wb.Answer.of("nothing", [])

    variants = [type("Variant", (), {"name": name})() for name in "ab"]
    sizes = [wb.Parameter("n", (1, 2, 3))]
    study = wb.Study(name="s", question="?", parameters=sizes, variants=variants, measure=measure)
    base, results = wb.sweep(study), wb.sweep(study)
    verdict = wb.compare(base, results)
    yield from {"point": points[0], "row": results.rows[0], "note": results.notes[0]}.items()
    yield from {"verdict": verdict, "change": verdict.changes[0]}.items()
    yield "growth", results.growth("cost", variant="a")
    yield "costs", inspect.unwrap(costs)()
    yield "workload", wb.workload()
    yield "profile", wb.workload().profile
    yield "parity", wb.check_parity("full", "slim", [scribe.created()])

    with wb.scratch_pipeline([scribe.created()]) as pipeline:
        with (
            wb.record_sql(pipeline.engine) as trace,
            wb.record_disk(pipeline.db.connection) as disk,
        ):
            event = pipeline.apply(scribe.delta("answer", "Hello"))
        yield from {"pipeline": pipeline, "db": pipeline.db, "event": event, "disk": disk}.items()
        yield from {"trace": trace, "call": trace.calls[0], "scribe": scribe}.items()
        yield "statement", trace.calls[0].statement
    with wb.record_memory() as heap:
        yield "heap", heap
    with wb.open_source(SAMPLE) as source:
        yield from {"source": source, "tally": source.tally}.items()

    with TemporaryDirectory() as folder:
        path = wb.write_incident("cumulative-tool-output", Path(folder, "state.sqlite"))
        diagnosis, trial = wb.diagnose(path), wb.try_fix(path, "SELECT 1", rewrite="SELECT 1")
    yield from {"diagnosis": diagnosis, "finding": diagnosis.findings[0]}.items()
    yield from {"saving": diagnosis.findings[0].saving, "table": diagnosis.tables["paths"]}.items()
    yield from {"trial": trial, "trial run": trial.before}.items()


def surface():
    exports = {name: getattr(wb, name) for name in wb.__all__}
    return {
        "calls": {name: signature(each) for name, each in exports.items() if name != "InputError"},
        "objects": {
            **{name: members(each) for name, each in exports.items() if isinstance(each, type)},
            **{name: members(each) for name, each in returned_objects()},
        }
        | {"InputError": {}},
        "commands": {
            name: {each.opts[0]: each.required for each in command.params}
            for name, command in typer.main.get_command(app).commands.items()
        },
    }


if __name__ == "__main__":
    sections = (
        f'"{section}": {{\n'
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(each)}" for name, each in entries.items())
        for section, entries in surface().items()
    )
    print("{" + "},\n".join(sections) + "}}")
