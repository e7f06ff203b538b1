"""A recording on disk: a journal, the databases as they were, and a manifest, written last."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typing_extensions import TypedDict

from workbench.errors import InputError
from workbench.files import new_file, read_json
from workbench.programs.journal import JOURNAL, Entry, JournalReader
from workbench.validation import Text, format_version, validated

FORMAT = 1
PRIVATE = "holds the program's database and every value that it used, so only you can read it"
_MANIFEST = "recording.json"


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
        return JournalReader(self.folder).new_entries()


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
    (folder / JOURNAL).touch()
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
        raise InputError(f"{folder}: {fault}: `workbench record --keep` writes one")
    validated(_Version, document := read_json(path), path)
    manifest = validated(Manifest, document, path)
    for name, size in ({JOURNAL: -1} | manifest["files"]).items():
        file = folder / Path(name).name
        if not file.is_file() or file.stat().st_size != size:
            raise InputError(f"{file}: is cut off, changed or missing; record it again")
    return Recording(folder, manifest)
