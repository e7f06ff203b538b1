"""Conversations drawn from a profile. The same profile and seed give the same bytes."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import AfterValidator

from workbench import bundled
from workbench.base.errors import InputError, unknown
from workbench.base.files import read_toml
from workbench.base.validation import Number, format_version, such_that, validated
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.delivery import DELIVERIES
from workbench.t3.workloads import steps
from workbench.t3.workloads.render_v1 import render_v1
from workbench.t3.workloads.render_v2 import render_v2
from workbench.t3.workloads.text import Text

# Profiles: the handful of numbers that describe how someone uses T3, read from TOML.

_PROFILE_FORMAT = 1
_BYTES_AROUND_A_DELTA = 300
PROFILES = bundled.DATA / "profiles"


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


def profile_names() -> list[str]:
    return sorted(path.stem for path in PROFILES.glob("*.toml"))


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
    if name_or_path in profile_names():
        return PROFILES / f"{name_or_path}.toml"
    if Path(name_or_path).suffix.lower() != ".toml":
        raise unknown("profile", str(name_or_path), [*profile_names(), "or a .toml file"])
    return Path(name_or_path)


def _settings(path: Path) -> dict[str, Any]:
    document = read_toml(path)
    validated(
        Annotated[int, format_version(_PROFILE_FORMAT)],
        document.pop("format", _PROFILE_FORMAT),
        path,
        ["format"],
    )
    base = document.pop("extends", None)
    if base is not None and base not in profile_names():
        raise InputError(f"{path}: {unknown('profile to extend', base, profile_names())}")
    # A value may be a table that also says where it comes from.
    own = {
        key: each.get("value") if isinstance(each, dict) else each for key, each in document.items()
    }
    return (_settings(_locate(base)) if base else {}) | _checked(own, path)


RENDERERS = {"v1": render_v1, "v2": render_v2}
PROVIDERS = ("codex", "claudeAgent")

# A call is three activities: its start, its completion, and a progress or usage row.
_ACTIVITIES_PER_CALL = 3
_BYTES_AROUND_OUTPUT = 520
_LARGEST_OUTPUT = 1_000_000


@dataclass(frozen=True)
class Synthetic:
    profile: Profile
    turns: int | None = None  # of every thread; drawn from the profile if None
    seed: int = 0

    def events(self, generation: str = "v1") -> Iterator[Event]:
        if generation not in RENDERERS:
            raise unknown("generation", generation, RENDERERS)
        return RENDERERS[generation](self.script(), DELIVERIES[self.profile.delivery], self.seed)

    def script(self) -> Iterator[steps.Step]:
        for number in range(self.profile.threads):
            yield from _Conversation(self.profile, f"{self.seed}:{number}").script(
                PROVIDERS[number % len(PROVIDERS)], self.turns
            )


def workload(
    profile: str | Path = "light", *, turns: int | None = None, seed: int = 0, **settings: object
) -> Synthetic:
    """Conversations from a named profile or a TOML file, with any of its settings replaced."""
    if turns is not None:
        validated(Turns, turns, "workload", ["turns"])
    return Synthetic(load_profile(profile, **settings), turns, seed)


class _Conversation:
    def __init__(self, profile: Profile, seed: str) -> None:
        self._profile, self._rng = profile, random.Random(seed)
        self._text = Text(self._rng)
        self._new_id, self._branching = seeded_ids(seed), random.Random(f"branching:{seed}")

    def script(self, provider: str, turns: int | None) -> Iterator[steps.Step]:
        profile = self._profile
        drawn = self._count(profile.activities_per_thread / profile.activities_per_turn)
        yield steps.ThreadOpened(self._new_id(), self._text.prose(40), provider)
        kept = 0
        for _ in range(drawn if turns is None else turns):
            yield from self._turn(provider)
            kept += 1
            if self._happens(profile.revert_share):
                kept -= 1
                yield steps.Reverted(kept)
            elif self._branching.random() < profile.fork_share:
                yield steps.Forked(self._new_id())

    def _turn(self, provider: str) -> Iterator[steps.Step]:
        profile = self._profile
        yield steps.TurnStarted(self._text.prose(self._count(profile.prompt_characters)))
        calls = self._count(profile.activities_per_turn / _ACTIVITIES_PER_CALL)
        calls_per_message = max(1, round(profile.activities_per_message / _ACTIVITIES_PER_CALL))
        for call in range(1, calls + 1):
            if self._happens(profile.request_share):
                kind = self._rng.choice(("approval", "approval", "user-input"))
                yield steps.RequestOpened(kind, self._text.command())
                yield steps.RequestResolved()
            yield self._tool_call()
            if provider == "codex":
                yield steps.UsageReported(self._rng.randrange(5_000, 190_000))
            if call % calls_per_message == 0 or call == calls:
                yield from self._message()
        if self._branching.random() < profile.subagent_share:
            yield steps.SubagentRan(self._new_id(), self._text.prose(300), self._text.prose(1500))
        if self._happens(profile.plan_share):
            yield steps.PlanProposed(self._text.prose(self._count(1500)))
        files = self._count(profile.files_per_turn)
        yield steps.TurnEnded(tuple(self._text.path() for _ in range(files)))

    def _tool_call(self) -> steps.ToolCalled:
        profile, draw = self._profile, self._rng.random()
        mean = max(1, profile.activity_payload_bytes * _ACTIVITIES_PER_CALL - _BYTES_AROUND_OUTPUT)
        size = min(self._around(mean, profile.payload_spread), _LARGEST_OUTPUT)
        output = self._text.output(size)
        if draw < profile.mcp_share:
            return steps.ToolCalled("mcp_tool_call", self._text.prose(30), output)
        if draw < profile.mcp_share + profile.edit_share:
            return steps.ToolCalled("file_change", self._text.path(), output)
        return steps.ToolCalled("command_execution", self._text.command(), output)

    def _message(self) -> Iterator[steps.Step]:
        deltas = self._count(self._profile.deltas_per_message)
        text = self._text.prose(max(deltas, round(deltas * self._profile.characters_per_delta)))
        cuts = [0, *sorted(self._rng.sample(range(1, len(text)), deltas - 1)), len(text)]
        yield from (steps.TextStreamed(text[cuts[n] : cuts[n + 1]]) for n in range(deltas))
        yield steps.MessageEnded()

    def _count(self, mean: float) -> int:
        return self._around(mean, self._profile.length_spread)

    def _around(self, mean: float, spread: float) -> int:
        return max(1, round(self._rng.lognormvariate(math.log(mean) - spread**2 / 2, spread)))

    def _happens(self, share: float) -> bool:
        return self._rng.random() < share
