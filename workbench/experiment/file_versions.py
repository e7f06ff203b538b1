"""Which files a measurement depended on, in a form that shows any later change to them."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from workbench import bundled
from workbench.experiment import IMPORTED_NS

FileVersions = dict[str, list[int] | None]

_first_seen: FileVersions = {}


def file_versions(paths: Iterable[str | Path]) -> FileVersions:
    """The change time is there because, unlike the modification time, no copy preserves it."""
    found: FileVersions = {}
    for path in map(str, paths):
        try:
            status = os.stat(path)  # noqa: PTH116
            found[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        except (OSError, ValueError):
            found[path] = None
    return found


def loaded_code() -> FileVersions | None:
    """None if a file had changed since this process began, when it may be running older code."""
    files = {
        file
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in sys.stdlib_module_names
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    files |= {sys.executable, *map(str, bundled.DATA.glob("profiles/*"))}
    # One look at each is enough: whoever reuses a measurement checks these against the files.
    _first_seen.update(file_versions(files - _first_seen.keys()))
    found = {file: _first_seen[file] for file in files}
    return None if any(each and max(each[1:]) > IMPORTED_NS for each in found.values()) else found
