"""One boot of a server, on loopback and in a home of its own."""

import json
import os
import re
import shlex
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import TimeoutExpired

import aiohttp

from workbench.base.errors import InputError, PointFailed
from workbench.probes.python.agent import node_preloading
from workbench.t3.pipeline.clock import seeded_ids
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.pipeline.transport.server import HOST
from workbench.t3.server.checkout import Checkout
from workbench.t3.server.client import logged_in
from workbench.t3.server.codex import Codex
from workbench.t3.server.control_socket import Switchboard, switchboard
from workbench.t3.server.faults import ServerFault, explained, patience_seconds
from workbench.t3.server.live import TIMER_TABLE, LiveServer, Probe
from workbench.t3.server.scratch import Process, Yard, script

# What keeps a server private: its settings, its environment, and the check that they took.

_REAL_PROVIDERS = ("claudeAgent", "cursor", "grok", "opencode")
_STREAMING = ("enableLegacyTokenStreaming", "enableAssistantStreaming")  # v1's name, and v2's


def private_settings(stand_in: Path, providers: Iterable[str]) -> Json:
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


def _providers_left_on(taken: Json, stand_in: Path) -> list[str]:
    """One invalid value makes T3 discard the whole file, without a word."""
    providers = taken.get("providers", {})
    if providers.get("codex", {}).get("binaryPath") != str(stand_in):
        raise ServerFault("did not take our settings, and would run the real Codex")
    if taken.get("enableProviderUpdateChecks"):
        raise ServerFault("did not take our settings, and would check for updates")
    if {taken[name] for name in _STREAMING if name in taken} == {False}:
        raise ServerFault("did not take our settings, and would not stream")
    return [name for name, each in providers.items() if name != "codex" and each.get("enabled")]


def private_environment(checkout: Checkout, home: Path) -> dict[str, str]:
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


# One boot of a server, on loopback and in a home of its own.

_READY = re.compile(r"T3 Code server is ready\..*?Token: (\S+)\s", re.DOTALL)
# An answer of a shape that we do not know ends in one of the last three.
_FAULTS = (ServerFault, OSError, aiohttp.ClientError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Boot:
    fill: Callable[[Path], object] | None = None  # puts a database in the `userdata` folder
    records_sql: bool = True
    weighs_heap: bool = False
    is_private: bool = False  # whether the database is someone's own


class _ProvidersLeftOn(ServerFault): ...


@dataclass
class Launcher:
    checkout: Checkout
    yard: Yard
    versions: dict[str, str] = field(default_factory=dict)  # of the last boot
    blocked_hosts: set[str] = field(default_factory=set)
    _providers: list[str] = field(default_factory=lambda: list(_REAL_PROVIDERS))

    @contextmanager
    def booted(self, boot: Boot) -> Iterator[LiveServer]:
        """A server that will not start is bad input. One that fails later fails its points."""
        self.yard.require_open()
        with ExitStack() as stack:
            try:
                server = stack.enter_context(self._started(boot))
            except _ProvidersLeftOn:  # this commit has one that we did not know, and now we do
                server = stack.enter_context(self._started(boot))
            yield server

    @contextmanager
    def _started(self, boot: Boot) -> Iterator[LiveServer]:
        # Always a path of the same length, since the server stores paths and reads them back.
        home = Path(tempfile.mkdtemp(dir=self.yard.folder))
        probe, codex, disabled = Probe(), Codex(seeded_ids("codex")), list(self._providers)
        secrets: list[str] = []
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            board = stack.enter_context(switchboard({"probe": probe.serve, "codex": codex.serve}))
            self._furnish(home, board, boot, disabled)
            process = stack.enter_context(self._running(home, board, boot, port := _free_port()))

            def explain(error: Exception) -> str:
                fault = _in_words(error, process)
                return explained(fault, home / "log", secrets, hide_quotes=boot.is_private)

            try:
                secrets.append(_pairing_token(process, home / "log"))
                client = stack.enter_context(logged_in(port, secrets[0], secrets))
                self._check_settings(client.call("server.getSettings", {}), home, disabled)
                server = LiveServer(client, codex, probe, home / "call_log", self.yard.workspace)
                stack.enter_context(closing(server))
                server.require_privacy()
            except _ProvidersLeftOn:
                raise
            except _FAULTS as error:
                raise InputError(f"{self.checkout.given}: {explain(error)}{_hint(home)}") from None
            self.versions = server.versions
            try:
                yield server
            except _FAULTS as error:
                raise PointFailed(explain(error)) from None
            self.blocked_hosts |= set(probe.blocked_hosts)

    def _furnish(self, home: Path, board: Switchboard, boot: Boot, disabled: list[str]) -> None:
        for name in ("user", "tmp", "call_log", "base/userdata"):
            (home / name).mkdir(parents=True)
        relay = shlex.join([*script("relay.py"), str(board.port), board.greetings["codex"]])
        (home / "codex").write_text(f"#!/bin/sh\nexec {relay}\n", encoding="utf-8")
        (home / "codex").chmod(0o700)
        wanted = json.dumps(private_settings(home / "codex", disabled))
        (home / "base/userdata/settings.json").write_text(wanted, encoding="utf-8")
        if boot.fill:
            boot.fill(home / "base/userdata")

    def _running(
        self, home: Path, board: Switchboard, boot: Boot, port: int
    ) -> AbstractContextManager[Process]:
        setup = {"port": board.port, "greeting": board.greetings["probe"], "timers": TIMER_TABLE}
        setup |= {"folder": str(home / "call_log"), "home": str(home), "records": boot.records_sql}
        environment = private_environment(self.checkout, home) | {
            "NODE_OPTIONS": node_preloading(Path(__file__).with_name("preload.cjs")),
            "WORKBENCH_SERVER": json.dumps(setup),
        }
        if (
            not boot.weighs_heap
        ):  # it starts sooner so, but its heap then depends on what was cached
            environment["NODE_COMPILE_CACHE"] = str(self.yard.folder / "code")
        options = ["--host", HOST, "--port", str(port), "--base-dir", str(home / "base")]
        command = [*self.checkout.command, "serve", *options, str(self.yard.workspace)]
        return self.yard.running(command, environment, home / "log")

    def _check_settings(self, taken: Json, home: Path, disabled: list[str]) -> None:
        left_on = _providers_left_on(taken, home / "codex")
        if set(left_on) & set(disabled):
            raise ServerFault(f"did not take our settings, and left {', '.join(left_on)} on")
        if left_on:
            self._providers += left_on
            raise _ProvidersLeftOn


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as trial:
        return int(trial.getsockname()[1])


def _pairing_token(process: Process, log: Path) -> str:
    deadline = time.monotonic() + 3 * patience_seconds()
    while not (ready := _READY.search(log.read_text(encoding="utf-8", errors="replace"))):
        if process.poll() is not None:
            raise ServerFault("did not start")
        if time.monotonic() > deadline:
            raise ServerFault(f"was not ready after {3 * patience_seconds():g} s")
        time.sleep(0.05)
    return ready[1]


def _in_words(error: Exception, process: Process) -> str:
    with suppress(TimeoutExpired):
        return f"exited with status {process.wait(0.5)}"
    if isinstance(error, ServerFault):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"hung: it gave no answer for {patience_seconds():g} s"
    if isinstance(error, aiohttp.ClientResponseError):
        return f"refused its WebSocket with HTTP {error.status}"
    if isinstance(error, OSError | aiohttp.ClientError):
        return "closed its connection"
    return f"gave an answer of a shape that we do not know ({type(error).__name__}: {error})"


def _hint(home: Path) -> str:
    log = (home / "log").read_text(encoding="utf-8", errors="replace")
    if re.search("MODULE_NOT_FOUND|Cannot find (module|package)", log):
        return ". A module is missing: install the checkout's dependencies first"
    if re.search("(?i)migration.*(fail|error)|duplicate column", log):
        return ". The database must be one that T3 wrote, at this commit or one of its ancestors"
    return ""
