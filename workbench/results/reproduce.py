"""The command, or the line of Python, that measures some rows again."""

import shlex

from workbench.results.document import Document
from workbench.results.metrics import show_setting
from workbench.results.row import Row, Setting

IN_PYTHON_ONLY = "__main__"  # the module of whatever was defined in a cell or a script

ON_A_CHECKOUT = "--checkout"  # the reference of a study whose variants are checkouts
RECORDED = "record"  # the study of a program that was measured from outside

Settings = dict[str, list[Setting]]


def reproduce(results: Document, *rows: Row) -> str:
    study, variant = rows[0].study, rows[0].variant
    if "::" in study:
        return shlex.join(["pytest", study, "--benchmark-json", "benchmarks.json"])
    settings: Settings = {
        name: values
        for name in results.settable.get(study, rows[0].params)
        if (values := list(dict.fromkeys(row.params[name] for row in rows if name in row.params)))
    }
    flags = [word for name, values in settings.items() for word in _set(name, values)]
    if study == RECORDED and (command := results.environment.get("command")):
        return f"{shlex.join(['workbench', 'record', *flags])} -- {command}"
    about = results.environment_of(variant)
    if results.references.get(study) == ON_A_CHECKOUT:
        flags += ["--source", about["source"]] if "source" in about else []
        return shlex.join(
            ["workbench", "run", study, "--checkout", about.get("checkout", "PATH"), *flags]
        )
    study, variant = (results.references.get(name, name) for name in (study, variant))
    source = results.environment.get("source")
    if any(each.startswith(f"{IN_PYTHON_ONLY}:") for each in (study, variant)):
        given = {name: each if len(each) > 1 else each[0] for name, each in settings.items()}
        named = (f"{k}={v!r}" for k, v in (given | ({"source": source} if source else {})).items())
        return f"sweep({', '.join([_in_python(study), f'variant={_in_python(variant)}', *named])})"
    flags += ["--source", source] if source else []
    return shlex.join(["workbench", "run", study, "--variant", variant, *flags])


def _set(name: str, values: list[Setting]) -> list[str]:
    return ["--set", f"{name}={','.join(map(show_setting, values))}"]


def _in_python(reference: str) -> str:
    module, _, name = reference.partition(":")
    return name if module == IN_PYTHON_ONLY else repr(reference)
