"""A recording on disk: its calls, the databases as they were, and a manifest, written last."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typing_extensions import TypedDict

from workbench.base.errors import InputError, option
from workbench.base.files import new_file, read_json
from workbench.base.validation import Text, format_version, validated
from workbench.recording.call_log import CALL_LOG, CallLogReader, Entry, statements_of
from workbench.sqlite.text import tokens, verb_of

FORMAT = 1
PRIVATE = "holds the program's database and every value that it used, so only you can read it"
_MANIFEST = "recording.json"
_COPY = "database.sqlite"


class _Version(TypedDict):
    format: Annotated[int, format_version(FORMAT)]


class Manifest(_Version):
    files: dict[str, int]  # the size of each, by which one that was cut off is told
    environment: dict[str, Text]
    callers: dict[str, Text]  # by fingerprint
    gaps: list[Text]  # what is known to be missing


@dataclass(frozen=True)
class Recording:
    folder: Path
    manifest: Manifest

    def entries(self) -> Iterator[Entry]:
        return CallLogReader(self.folder).new_entries()


@contextmanager
def new_recording(target: Path) -> Iterator[Path]:
    """A private folder to fill and `seal`. It appears at `target` whole, or not at all."""
    if target.is_dir() and not target.is_symlink() and not any(target.iterdir()):
        target.rmdir()  # an empty one, as `mktemp -d` makes, holds nothing to lose
    with new_file(target) as draft:
        draft.mkdir(mode=0o700)
        yield draft.resolve()


def seal(
    folder: Path, environment: Mapping[str, str], callers: Mapping[str, str], gaps: list[str]
) -> None:
    for records in filter(Path.is_dir, list(folder.iterdir())):  # of which copy was whose
        shutil.rmtree(records)
    (folder / CALL_LOG).touch()
    files = {path.name: path.stat().st_size for path in sorted(folder.iterdir())}
    manifest = Manifest(
        format=FORMAT, files=files, environment={**environment}, callers={**callers}, gaps=gaps
    )
    (folder / _MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    warning = f"This recording is private. It {PRIVATE}.\nDo not commit or share it.\n"
    (folder / "PRIVATE.txt").write_text(warning, encoding="utf-8")
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    for path in folder.iterdir():
        path.chmod(0o600)


def open_recording(folder: Path) -> Recording:
    if not (path := folder / _MANIFEST).is_file():
        fault = "is cut off, or no recording" if folder.is_dir() else "is no folder"
        how = option("`workbench record --keep`", "record(..., keep=FOLDER)")
        raise InputError(f"{folder}: {fault}: {how} writes one")
    validated(_Version, document := read_json(path), path)
    manifest = validated(Manifest, document, path)
    for name, size in ({CALL_LOG: -1} | manifest["files"]).items():
        file = folder / Path(name).name
        if not file.is_file() or file.stat().st_size != size:
            raise InputError(f"{file}: is cut off, changed or missing; record it again")
    return Recording(folder, manifest)


@contextmanager
def excerpt(
    call_log: Path, folder: Path, copy_database: Callable[[Path], None], about: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """A recording of one stretch of a program that keeps running, with one database.

    It replaces what `folder` held. The block may fill in the callers, by fingerprint.
    """
    for stale in list(folder.iterdir()):
        stale.unlink()
    copy_database(folder / _COPY)
    reader, callers = CallLogReader(call_log), dict[str, str]()
    opening = _opening(reader.new_entries())
    yield callers
    with (folder / CALL_LOG).open("w", encoding="utf-8") as file:
        for entry in (*opening, *reader.new_entries()):
            if entry["op"] == "open":
                entry["copy"] = _COPY
            file.write(json.dumps(entry) + "\n")
    seal(folder, about, callers, [])


def _opening(earlier: Iterator[Entry]) -> list[Entry]:
    """What sets up the connections that are still open. The copy holds the rest."""
    setup: dict[str, list[Entry]] = {}
    for entry in (each for whole in earlier for each in statements_of(whole)):
        if entry["op"] == "close":
            setup.pop(entry["connection"], None)
        elif entry["op"] in ("open", "function") or _sets_a_pragma(entry.get("sql", "")):
            setup.setdefault(entry["connection"], []).append({**entry, "uncounted": True})
    return [entry for entries in setup.values() for entry in entries]


def _sets_a_pragma(sql: str) -> bool:
    return verb_of(sql) == "PRAGMA" and any(token.syntax == "=" for token in tokens(sql))
