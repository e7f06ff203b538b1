"""Reading users' small files, and writing outputs that appear whole or not at all."""

import json
import re
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from workbench.base.disk_space import OutOfSpace, explaining_space, temporary_folder
from workbench.base.errors import InputError, with_folder

# How deeply a parsed value nests, and the limit beyond which a file is refused.

MAX_DEPTH = 200


def depth_of(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


# Reading users' small files, and writing outputs that appear whole or not at all.

# `tomllib` takes quadratic time and memory over the parts of one dotted key.
_LONG_DOTTED_KEY = re.compile(rf"^[^=#.\n]*(\.[^=#.\n]*){{{MAX_DEPTH}}}", re.MULTILINE)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {with_folder(path, error.strerror)}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start + 1} is not UTF-8 text") from None


def read_toml(path: Path) -> dict[str, Any]:
    too_deep = InputError(f"{path}: invalid TOML: nested more than {MAX_DEPTH} deep")
    if _LONG_DOTTED_KEY.search(text := read_text(path)):
        raise too_deep
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: invalid TOML: {error}") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise InputError(f"{path}: invalid TOML: a number is too long") from None
    if depth_of(document) > MAX_DEPTH:
        raise too_deep
    return document


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())  # which also takes the UTF-16 of PowerShell's `>`
    except OSError as error:
        raise InputError(f"{path}: {with_folder(path, error.strerror)}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start + 1} is not {error.encoding} text") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}: {where}: invalid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: invalid JSON: too deep, or a number too long") from None


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a URI that names a host, so a network share's host goes into the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Removed however the block ends. If it fills up, the error names the temporary folder."""
    temporary = temporary_folder()
    with explaining_space(temporary):
        folder = tempfile.TemporaryDirectory(
            prefix="workbench-", dir=temporary, ignore_cleanup_errors=True
        )
    try:
        with _removed(folder) as scratch, explaining_space(temporary):
            yield scratch
    except OutOfSpace as error:
        is_ours = error.folder and error.folder.is_relative_to(folder.name)
        raise (OutOfSpace(temporary) if is_ours else error) from None


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write, beside the target. It takes the target's place if the block succeeds."""
    try:
        folder = tempfile.TemporaryDirectory(prefix=".workbench-", dir=target.parent)
    except OSError as error:
        raise InputError(f"{target}: cannot write there: {error.strerror}") from None
    with _removed(folder) as drafts, explaining_space(target.parent):
        yield (draft := drafts / target.name)
        draft.replace(target)


@contextmanager
def _removed(folder: "tempfile.TemporaryDirectory[str]") -> Iterator[Path]:
    try:
        yield Path(folder.name)
    finally:
        _remove(folder)


def _remove(folder: "tempfile.TemporaryDirectory[str]") -> None:
    try:
        folder.cleanup()
    except KeyboardInterrupt:  # a closing terminal signals twice, and so do impatient people
        _remove(folder)
        raise


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Like `staged`, for a target that must not exist, before the work or after it."""
    refuse_existing(target)
    with staged(target) as draft:
        yield draft
        refuse_existing(target)


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise InputError(f"{path}: already exists, and is never overwritten; choose a new name")
