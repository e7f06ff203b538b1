"""Python imports this at start-up in every process under `workbench record`.

That Python may be older than ours, and may not have the workbench. Keep the syntax plain.
"""

import os
import sys


def _start_the_probe(here: str) -> None:
    """The program may have a module with the name of one that the probe uses. So ours come from
    the standard library, and are then forgotten: the program imports its own, or a fresh copy.
    """
    loaded, path = set(sys.modules), sys.path[:]
    theirs = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    library = os.path.dirname(os.__file__)
    sys.path[:] = [each for each in path if each not in theirs or each.startswith(library)]
    # Under its own name, so that a program which uses the workbench too shares this one probe.
    package = os.path.dirname(os.path.dirname(here))
    parents = {"workbench": package, "workbench.probes": os.path.join(package, "probes")}
    try:
        for name, folder in parents.items():
            sys.modules[name] = type(sys)(name)
            sys.modules[name].__path__ = [folder]
        agent = __import__("workbench.probes.python.agent", fromlist=["start"])
        path = agent.moved_path(path)
        agent.start()
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - loaded:
            # A second `_sqlite3` would have other types than those that the probe has wrapped.
            is_kept = name.startswith(("_", "encodings.", "workbench.")) and name not in parents
            if not is_kept and name not in sys.builtin_module_names:
                del sys.modules[name]


def _report_when_used(counts: str) -> None:
    """In a Python that the probe does not run on, say so if `sqlite3` is ever imported."""
    version = ".".join(map(str, sys.version_info[:2]))

    class Finder:
        def find_spec(self, name: str, *_: object) -> None:
            try:
                if name == "sqlite3":
                    with open(os.path.join(counts, version + ".jsonl"), "a") as file:
                        file.write('{"driver": "the sqlite3 of Python ' + version + '"}\n')
            except OSError:
                pass

    sys.meta_path.insert(0, Finder())


def _run_the_one_that_this_hides(here: str) -> None:
    """If there is none, `site` takes the error for this module's being absent, as it should be."""
    sys.path[:] = [each for each in sys.path if each != here]
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")


def _main() -> None:
    here, counts = os.path.dirname(__file__), os.environ.get("WORKBENCH_COUNTS", "")
    if os.path.isdir(counts):
        try:
            if tuple(sys.version_info) < (3, 11):
                raise ImportError
            _start_the_probe(here)
        except Exception:  # also if it was built without ctypes or sqlite3
            _report_when_used(counts)
    _run_the_one_that_this_hides(here)


_main()
