"""Reading users' small files, and writing outputs that appear whole or not at all."""

import json
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start + 1} is not UTF-8 text") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: invalid TOML: {error}") from None


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())  # which also takes the UTF-16 of PowerShell's `>`
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start + 1} is not {error.encoding} text") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}: {where}: invalid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: invalid JSON: too deep, or a number too long") from None


@contextmanager
def scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write, beside the target. It takes the target's place if the block succeeds."""
    try:
        folder = tempfile.TemporaryDirectory(prefix=".workbench-", dir=target.parent)
    except OSError as error:
        raise InputError(f"{target}: cannot write there: {error.strerror}") from None
    with folder as name:
        draft = Path(name, target.name)
        yield draft
        draft.replace(target)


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
