"""Conversations drawn from a profile. The same profile and seed give the same bytes."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import unknown
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.store.event import Event
from workbench.t3.pipeline.v1.delivery import DELIVERIES
from workbench.t3.workloads import steps
from workbench.t3.workloads.profiles import Profile, Turns, load_profile
from workbench.t3.workloads.render_v1 import render_v1
from workbench.t3.workloads.render_v2 import render_v2
from workbench.t3.workloads.text import Text
from workbench.validation import validated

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
