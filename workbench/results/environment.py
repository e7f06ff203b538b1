"""The versions that a measurement depends on."""

import platform
import re
import sqlite3
import subprocess
import zlib
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from workbench import __version__
from workbench.display.blocks import Table

REPLAY_SQLITE = "replay sqlite"  # on which a Node program's steps and pages were counted
NO_REVISION = ("unversioned", "unknown")  # what pytest-benchmark writes outside Git


def runtime() -> dict[str, str]:
    found = {
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "zlib": zlib.ZLIB_RUNTIME_VERSION,
        "platform": f"{platform.system()} {platform.machine()}",
        "workbench": __version__,
    }
    with suppress(PackageNotFoundError):  # by the slim package, which compresses nothing
        found["brotli"] = version("brotli")
    return found


def revision() -> dict[str, str]:
    """The Git commit of the working directory, which is where a user's own variants live."""
    try:
        # `describe --dirty` would write to the user's index.
        mark = "-dirty" if _git("status", "--porcelain", "--untracked-files=no") else ""
        return {
            "revision": _git("describe", "--always", "--exclude=*") + mark,
            "committed_at": _git("show", "--no-patch", "--format=%cI"),
        }
    except (OSError, subprocess.CalledProcessError):
        return release()


def release() -> dict[str, str]:
    """What stands for a revision where there is none, or it is not to be told."""
    return {"revision": f"v{__version__}"}


def own_revision(environment: Mapping[str, str]) -> str:
    """Of what was measured. Empty outside Git, where the workbench's version stands in for it."""
    found = environment.get("revision", "")
    is_stand_in = re.fullmatch(r"v\d+\.\d+\.\w+", found) and "committed_at" not in environment
    return "" if found in NO_REVISION or is_stand_in else found


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(command, capture_output=True, check=True, text=True, errors="replace")
    return done.stdout.strip()


def of_variant(environment: dict[str, str], variant: str) -> dict[str, str]:
    """Where variants are different programs, a key such as `revision of NAME` is one's own."""
    suffix = f" of {variant}"
    own = {k.removesuffix(suffix): v for k, v in environment.items() if k.endswith(suffix)}
    return environment | own


def environment_table(environment: Mapping[str, str]) -> Table:
    known = [e for e in environment.items() if e[0] != "revision" or own_revision(environment)]
    return Table(["What", "Value"], known)


def caption(environment: dict[str, str]) -> str:
    is_unknown = environment.get("revision") in NO_REVISION
    names = {
        "revision": "revision" if own_revision(environment) or is_unknown else "workbench",
        "python": "Python",
        "node": "Node",
        "sqlite": "SQLite",
        "zlib": "zlib",
    }
    return ", ".join(f"{names[key]} {environment[key]}" for key in names if key in environment)
