"""Where T3 keeps its database, and which of the files there it still writes to."""

import os
from pathlib import Path

from workbench.base.errors import InputError

# The upgrade to v2 copies the old file to the new name, and never writes to the old one again.
_NEW, _OLD = "statev2.sqlite", "state.sqlite"
_HOME_VARIABLE = "T3CODE_HOME"
USUAL_PLACES = f"T3's database is usually ~/.t3/userdata/{_NEW}, or {_OLD} before its upgrade"


def live_database() -> Path:
    folder = Path(os.environ.get(_HOME_VARIABLE, "").strip() or "~/.t3").expanduser() / "userdata"
    for name in (_NEW, _OLD):
        if _holds_data(folder / name):
            return folder / name
    raise InputError(
        f"{folder}: found neither {_NEW} nor {_OLD}; "
        f"name a file, or set {_HOME_VARIABLE} to the folder that holds T3's userdata"
    )


def stale_warning(path: Path) -> str | None:
    """For the copy that an upgrade left behind. It names the folder, so keep it out of results."""
    for old in (path.expanduser(), Path(os.path.realpath(path.expanduser()))):
        new = old.with_name(_NEW) if old.name == _OLD else None
        if new and _holds_data(old) and _holds_data(new) and not new.samefile(old):
            return f"{path} is a stale copy: since its upgrade, T3 writes to {new} instead."
    return None


def _holds_data(path: Path) -> bool:
    """Opening a missing file in the `sqlite3` shell leaves an empty one."""
    return path.is_file() and path.stat().st_size > 0
