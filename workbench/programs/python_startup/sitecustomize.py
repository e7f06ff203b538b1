"""Python imports this at start-up in every process under `workbench record`.

That Python may be older than ours, and may not have the workbench. Keep the syntax plain.
"""

import os
import sys


def _start_the_probe(here: str, ledgers: str) -> None:
    from importlib import import_module
    from pathlib import Path
    from types import ModuleType

    # Under its own name, so that a program which uses the workbench too shares this one probe.
    parents = {"workbench": Path(here).parents[1]}
    parents["workbench.probes"] = parents["workbench"] / "probes"
    for name, folder in parents.items():
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]
    try:
        import_module("workbench.probes.sqlite.agent").start(Path(ledgers))
    finally:
        for name in parents:
            del sys.modules[name]


def _report_when_used(ledgers: str) -> None:
    """In a Python that the probe does not run on, say so if `sqlite3` is ever imported."""
    version = ".".join(map(str, sys.version_info[:2]))

    class Finder:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "sqlite3" and os.path.isdir(ledgers):
                with open(os.path.join(ledgers, version + ".jsonl"), "a") as file:
                    file.write('{"driver": "the sqlite3 of Python ' + version + '"}\n')

    sys.meta_path.insert(0, Finder())


def _run_the_one_that_this_hides(here: str) -> None:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != here])
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


def _main() -> None:
    here, ledgers = os.path.dirname(__file__), os.environ.get("WORKBENCH_LEDGERS")
    try:
        if ledgers and tuple(sys.version_info) >= (3, 11):
            _start_the_probe(here, ledgers)
        elif ledgers:
            _report_when_used(ledgers)
    except ImportError:  # built without ctypes or sqlite3
        _report_when_used(ledgers or "")
    _run_the_one_that_this_hides(here)


_main()
