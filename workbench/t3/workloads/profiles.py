"""Profiles: the handful of numbers that describe how someone uses T3, read from TOML."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import AfterValidator

from workbench import bundled
from workbench.errors import InputError, unknown
from workbench.files import read_toml
from workbench.validation import Number, format_version, such_that, validated

FORMAT = 1
_BYTES_AROUND_A_DELTA = 300
FOLDER = bundled.DATA / "profiles"


def _up_to(most: int) -> AfterValidator:
    return such_that(lambda value: 0 < value <= most, f"must be above zero, and at most {most:,}")


# Each limit is far beyond any reported install, and keeps one step small enough to hold.
Many = Annotated[Number, _up_to(1_000_000)]
Several = Annotated[Number, _up_to(10_000)]
Turns = Annotated[int, such_that(lambda value: 0 <= value <= 10_000, "must be from 0 to 10,000")]
Share = Annotated[Number, such_that(lambda value: 0 <= value <= 1, "must be between 0 and 1")]
Spread = Annotated[Number, such_that(lambda value: 0 <= value <= 3, "must be between 0 and 3")]


@dataclass(frozen=True)
class Profile:
    """Sizes are means. A spread is the sigma of a log-normal distribution around its mean."""

    delivery: Literal["streaming", "buffered"]
    threads: Annotated[int, _up_to(100_000)]
    activities_per_thread: Many
    activities_per_turn: Several
    activities_per_message: Many
    activity_payload_bytes: Many
    deltas_per_message: Several
    characters_per_delta: Several
    prompt_characters: Many
    files_per_turn: Several
    mcp_share: Share
    edit_share: Share
    request_share: Share
    plan_share: Share
    revert_share: Share
    fork_share: Share
    subagent_share: Share
    length_spread: Spread
    payload_spread: Spread

    @property
    def bytes_per_turn(self) -> float:
        """Roughly, of the payloads in its log."""
        messages = max(1, self.activities_per_turn / max(self.activities_per_message, 1))
        text = self.deltas_per_message * self.characters_per_delta
        if self.delivery == "streaming":  # and in v2 each delta's event holds the text so far
            text += self.deltas_per_message * (_BYTES_AROUND_A_DELTA + text / 2)
        tools = self.activities_per_turn * self.activity_payload_bytes
        return tools + messages * text + self.prompt_characters

    def averaged(self) -> Self:
        """Every turn becomes the average turn, so that a sweep changes one thing at a time."""
        rare = ("request", "plan", "revert", "fork", "subagent")
        never: dict[str, Any] = {f"{name}_share": 0 for name in rare}
        return replace(self, length_spread=0, payload_spread=0, **never)


_HINTS = get_type_hints(Profile, include_extras=True)


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_profile(name_or_path: str | Path, **changes: object) -> Profile:
    """A bundled profile by name, or a file. A file may name a bundled one that it `extends`."""
    path = _locate(name_or_path)
    settings = _settings(path)
    if missing := [name for name in _HINTS if name not in settings]:
        raise InputError(f'{path}: {missing[0]} is missing; set it, or add extends = "light"')
    return Profile(**settings | _checked(changes, "workload"))


def _checked(settings: Mapping[str, object], origin: Path | str) -> dict[str, Any]:
    for key in settings.keys() - _HINTS.keys():
        raise InputError(f"{origin}: {unknown('profile setting', key, _HINTS)}")
    return {key: validated(_HINTS[key], value, origin, [key]) for key, value in settings.items()}


def _locate(name_or_path: str | Path) -> Path:
    if name_or_path in names():
        return FOLDER / f"{name_or_path}.toml"
    if Path(name_or_path).suffix.lower() != ".toml":
        raise unknown("profile", str(name_or_path), [*names(), "or a .toml file"])
    return Path(name_or_path)


def _settings(path: Path) -> dict[str, Any]:
    document = read_toml(path)
    validated(
        Annotated[int, format_version(FORMAT)], document.pop("format", FORMAT), path, ["format"]
    )
    base = document.pop("extends", None)
    if base is not None and base not in names():
        raise InputError(f"{path}: {unknown('profile to extend', base, names())}")
    # A value may be a table that also says where it comes from.
    own = {
        key: each.get("value") if isinstance(each, dict) else each for key, each in document.items()
    }
    return (_settings(_locate(base)) if base else {}) | _checked(own, path)
