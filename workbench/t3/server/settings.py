"""What keeps a server private: its settings, its environment, and the check that they took."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from workbench.t3.pipeline.transport.jsontext import Json
from workbench.t3.server.checkout import Checkout
from workbench.t3.server.faults import ServerFault

REAL_PROVIDERS = ("claudeAgent", "cursor", "grok", "opencode")
_STREAMING = ("enableLegacyTokenStreaming", "enableAssistantStreaming")  # v1's name, and v2's


def settings(stand_in: Path, providers: Iterable[str]) -> Json:
    return {
        **dict.fromkeys(_STREAMING, True),
        "enableProviderUpdateChecks": False,
        "automaticGitFetchInterval": 0,
        "providerHealthRefreshInterval": 0,
        "providers": {
            "codex": {"binaryPath": str(stand_in)},
            **{name: {"enabled": False} for name in providers},
        },
    }


def providers_left_on(taken: Json, stand_in: Path) -> list[str]:
    """One invalid value makes T3 discard the whole file, without a word."""
    providers = taken.get("providers", {})
    if providers.get("codex", {}).get("binaryPath") != str(stand_in):
        raise ServerFault("did not take our settings, and would run the real Codex")
    if taken.get("enableProviderUpdateChecks"):
        raise ServerFault("did not take our settings, and would check for updates")
    if {taken[name] for name in _STREAMING if name in taken} == {False}:
        raise ServerFault("did not take our settings, and would not stream")
    return [name for name, each in providers.items() if name != "codex" and each.get("enabled")]


def environment(checkout: Checkout, home: Path) -> dict[str, str]:
    """Built from nothing, so that none of the user's credentials or T3 variables reaches it."""
    programs = filter(None, (checkout.node, checkout.command[0], shutil.which("git")))
    folders = [*(str(Path(each).parent) for each in programs), os.defpath]
    return {
        "HOME": str(home / "user"),
        "TMPDIR": str(home / "tmp"),
        "PATH": os.pathsep.join(dict.fromkeys(folders)),
        "SHELL": "/bin/sh",
        # Turns write checkpoints into any repository that holds their workspace.
        "GIT_CEILING_DIRECTORIES": str(home.parent),
        "T3CODE_TELEMETRY_ENABLED": "false",
        "T3CODE_TAILSCALE_SERVE": "false",
        "T3CODE_TRACE_MIN_LEVEL": "None",
    }
