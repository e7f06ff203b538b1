"""Profiles: the handful of numbers that describe how someone uses T3, read from TOML."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from workbench import bundled
from workbench.errors import InputError, unknown
from workbench.files import read_toml
from workbench.pipeline.v1.delivery import DELIVERIES

FORMAT = 1
FOLDER = bundled.DATA / "profiles"
_MAY_BE_ZERO = ("_share", "_spread")


@dataclass(frozen=True)
class Profile:
    """Sizes are means. A spread is the sigma of a log-normal distribution around its mean."""

    delivery: str
    threads: int
    activities_per_thread: float
    activities_per_turn: float
    activities_per_message: float
    activity_payload_bytes: float
    deltas_per_message: float
    characters_per_delta: float
    prompt_characters: float
    files_per_turn: float
    mcp_share: float
    edit_share: float
    request_share: float
    plan_share: float
    revert_share: float
    fork_share: float
    subagent_share: float
    length_spread: float
    payload_spread: float

    def averaged(self) -> Self:
        """Every turn becomes the average turn, so that a sweep changes one thing at a time."""
        rare = ("request", "plan", "revert", "fork", "subagent")
        never: dict[str, Any] = {f"{name}_share": 0 for name in rare}
        return replace(self, length_spread=0, payload_spread=0, **never)


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_profile(name_or_path: str | Path) -> Profile:
    """A bundled profile by name, or a file. A file may name a bundled one that it `extends`."""
    path = _locate(name_or_path)
    settings = _settings(path)
    if missing := [field.name for field in fields(Profile) if field.name not in settings]:
        raise InputError(f'{path}: {missing[0]} is missing; set it, or add extends = "light"')
    return Profile(**settings)


def check_setting(key: str, value: Any) -> Any:
    keys = [field.name for field in fields(Profile)]
    if key not in keys:
        raise unknown("profile setting", key, keys)
    if key == "delivery":
        if not isinstance(value, str) or value not in DELIVERIES:
            raise unknown("delivery", value, DELIVERIES)
        return value
    if type(value) not in ((int,) if key == "threads" else (int, float)):
        raise InputError(f"{key} must be a {'whole ' * (key == 'threads')}number")
    if not math.isfinite(value) or value < 0 or (value == 0 and not key.endswith(_MAY_BE_ZERO)):
        raise InputError(f"{key} must be above zero")
    if key.endswith("_share") and value > 1:
        raise InputError(f"{key} must be between 0 and 1")
    return value


def _locate(name_or_path: str | Path) -> Path:
    if name_or_path in names():
        return FOLDER / f"{name_or_path}.toml"
    if Path(name_or_path).suffix.lower() != ".toml":
        raise unknown("profile", str(name_or_path), [*names(), "or a .toml file"])
    return Path(name_or_path)


def _settings(path: Path) -> dict[str, Any]:
    document = read_toml(path)
    try:
        if document.pop("format", FORMAT) != FORMAT:
            raise InputError(f"format must be {FORMAT}; a later one needs a newer workbench")
        base = document.pop("extends", None)
        if base is not None and base not in names():
            raise unknown("profile to extend", base, names())
        # A value may be a table that also says where it comes from.
        own = {
            key: check_setting(key, entry.get("value") if isinstance(entry, dict) else entry)
            for key, entry in document.items()
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return (_settings(_locate(base)) if base else {}) | own
