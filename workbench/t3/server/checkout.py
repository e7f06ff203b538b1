"""A T3 checkout, or any command that starts its server. It is only read, and never built."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.base.errors import InputError, option

ONLY_ONE = "server"  # the variant, so that runs of different checkouts compare
_ENTRY = Path("apps/server/src/bin.ts")
_OLDEST_NODE = (22, 18)  # which runs TypeScript as it is


@dataclass(frozen=True)
class Checkout:
    name: str
    given: str
    command: tuple[str, ...]  # to which `serve` and its options are added
    node: str | None
    folder: Path | None

    def revision(self) -> dict[str, str]:
        """Empty unless the folder is a Git work tree of its own."""
        with suppress(OSError, subprocess.CalledProcessError):
            if self.folder and Path(self._git("rev-parse", "--show-toplevel")).samefile(
                self.folder
            ):
                short, commit, time = self._git("show", "--no-patch", "--format=%h %H %cI").split()
                is_dirty = bool(self._git("status", "--porcelain"))
                return {
                    "revision": f"{short}-dirty" if is_dirty else short,
                    "commit": commit,
                    "dirty": str(is_dirty).lower(),
                    "committed_at": time,
                }
        return {}

    def _git(self, *arguments: str) -> str:
        # Without that option, even `status` writes to the index.
        command = ["git", "--no-optional-locks", "-C", str(self.folder), *arguments]
        own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        done = subprocess.run(command, capture_output=True, check=True, env=own)
        return os.fsdecode(done.stdout).strip()


def find_checkouts(given: Sequence[str], node: str | None) -> list[Checkout]:
    """Each is a folder or a command, and may begin with `NAME=`."""
    if os.name != "posix":
        raise InputError("measuring T3's server needs Linux or macOS")
    found = [_find(each, node, is_alone=len(given) == 1) for each in given]
    names = [each.name for each in found]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"two checkouts are named {name!r}; give each as NAME=PATH")
    return found


def _find(given: str, node: str | None, *, is_alone: bool) -> Checkout:
    named = None if os.path.exists(given) else re.fullmatch(r"([^=/\s,]+)=(.+)", given)  # noqa: PTH110
    place = named[2] if named else given
    path = Path(place).expanduser()
    checkout = (
        _in_folder(place, path.resolve(), node) if path.is_dir() else _of_command(place, node)
    )
    return replace(checkout, name=named[1] if named else ONLY_ONE if is_alone else checkout.name)


def _in_folder(given: str, folder: Path, node: str | None) -> Checkout:
    if not (folder / _ENTRY).is_file():
        raise InputError(f"{given}: not a T3 checkout: it has no {_ENTRY}")
    program = _recent_node(node or "node")
    return Checkout(folder.name, given, (program, str(folder / _ENTRY)), program, folder)


def _of_command(given: str, node: str | None) -> Checkout:
    words = [given]
    with suppress(ValueError):
        words = words if os.path.exists(given) else shlex.split(given)  # noqa: PTH110
    if not words or not (program := shutil.which(os.path.expanduser(words[0]))):  # noqa: PTH111
        raise InputError(f"{given}: no such folder, and no such command")
    # The server runs in a folder of its own, where a relative path would lead nowhere.
    rest = [str(Path(word).absolute()) if Path(word).is_file() else word for word in words[1:]]
    found = _recent_node(node) if node else shutil.which("node")
    return Checkout(Path(program).name, given, (str(Path(program).absolute()), *rest), found, None)


def _recent_node(node: str) -> str:
    advice = f"T3 needs Node 24; put it on PATH, or pass {option('--node', 'node=')}"
    if not (program := shutil.which(os.path.expanduser(node))):  # noqa: PTH111
        raise InputError(f"{node}: no such program. {advice}")
    # Its own path, since a version manager's stand-in for it would not work in a private home.
    asked = [program, "--print", "process.version + ' ' + process.execPath"]
    answer = subprocess.run(asked, capture_output=True, text=True, errors="replace").stdout
    if not (found := re.match(r"(v(\d+)\.(\d+)\S*) (.+)", answer)):
        raise InputError(f"{node}: not Node. {advice}")
    if (int(found[2]), int(found[3])) < _OLDEST_NODE:
        raise InputError(f"{program}: Node {found[1]} is too old. {advice}")
    return found[4]
