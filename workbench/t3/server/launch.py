"""One server, on loopback and in a home of its own: starting it, stopping it, and asking it."""

import json
import os
import re
import shlex
import shutil
import socket
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import TimeoutExpired
from threading import Lock
from typing import Any

import aiohttp
import psutil

from workbench.base.errors import InputError
from workbench.base.loopback import HOST
from workbench.probes.python.agent import node_preloading
from workbench.results.environment import REPLAY_SQLITE
from workbench.t3.pipeline.transport.javascript import Json
from workbench.t3.server.agents import CLAUDE, CLAUDE_VERSION, CODEX, Agents
from workbench.t3.server.checkout import Checkout
from workbench.t3.server.client import Client, Received
from workbench.t3.server.control_socket import Line, control_socket
from workbench.t3.server.faults import ServerFault, explained, patience_seconds
from workbench.t3.server.scratch import Process, Scratch, script

# An answer of a shape that we do not know ends in one of the last three.
FAULTS = (ServerFault, OSError, aiohttp.ClientError, KeyError, TypeError, AttributeError)
_READY = re.compile(r" is ready\..*?Token: (\S+)\s", re.DOTALL)  # a fork has a name of its own
_DATABASES = ("statev2.sqlite", "state.sqlite")  # a later server leaves the second behind
_STREAMING = ("enableLegacyTokenStreaming", "enableAssistantStreaming")  # v1's name, and v2's
_OFF = """enableProviderUpdateChecks continueThreadsAfterServerUpdate keepAwakeWhileAgentsWork
    sidebarAutoSettleOnMerge enableAgentBrowserAccess enablePreviewTunnel""".split()
_POLL_SECONDS, _QUIET_POLLS, _MOST_BUSY, _MOST_CPU = 0.1, 3, 0.1, 0.5
_YOUNG_SECONDS = 5


class ProvidersLeftOn(Exception):
    """This commit has one that we did not know. Now we do, and the next server will not run it."""


@dataclass
class Launcher:
    """What the servers of one checkout share."""

    checkout: Checkout
    scratch: Scratch
    versions: dict[str, str] = field(default_factory=dict)
    blocked_hosts: set[str] = field(default_factory=set)
    # A database's history turns these on, unless the settings say otherwise.
    disabled: set[str] = field(default_factory=lambda: {"cursor", "grok", "opencode"})
    compiling: Lock = field(default_factory=Lock)  # the code that they share


class Server:
    """It may be stopped and started again, on the same database."""

    def __init__(self, launcher: Launcher, *, shares_code: bool, is_private: bool) -> None:
        """Code that another server compiled starts sooner, but moves the size of the heap."""
        launcher.scratch.require_open()
        self.launcher, self.is_private = launcher, is_private
        # Always a path of the same length, since the server stores paths and reads them back.
        self.home = Path(tempfile.mkdtemp(dir=launcher.scratch.folder))
        self._code_cache = (launcher.scratch.folder if shares_code else self.home) / "code"
        self._compiling = launcher.compiling if shares_code else Lock()
        self.userdata, self.call_log = self.home / "base/userdata", self.home / "calls"
        for name in ("user", "tmp", "calls", "workspace", "base/userdata"):
            (self.home / name).mkdir(parents=True)
        self.agents, self.received, self.step = Agents(), Received(), "play the scenario"
        self.streams_paragraphs = self.is_running = False
        self.code_wanted: Json | None = None  # whether calls are counted, and which files' lines
        self._ended_cpu_ns, self._ended_processes = 0, Counter[str]()
        self._secrets: list[str] = []
        self._lines: SimpleQueue[Line] = SimpleQueue()
        self._answers: SimpleQueue[Json | None] = SimpleQueue()
        self._process: Process | None = None
        self._running, self._stack = ExitStack(), ExitStack()
        self._stack.callback(shutil.rmtree, self.home, ignore_errors=True)
        roles = {CODEX: self.agents.serve_codex, CLAUDE: self.agents.serve_claude}
        self._control = self._stack.enter_context(control_socket(roles | {"probe": self._serve}))
        self._stack.callback(self._running.close)

    @property
    def database(self) -> Path:
        """By its name: the first file that a server opens may be a lock."""
        paths = [self.userdata / name for name in _DATABASES]
        return next(filter(Path.exists, paths), paths[-1]).resolve()

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True)

    def start(self) -> int:
        """The nanoseconds until it was ready. A server that will not start is bad input."""
        with self._compiling:  # or each of those that start together would compile it all
            return self._start()

    def _start(self) -> int:
        disabled, port = set(self.launcher.disabled), _free_port()
        self._furnish(disabled)
        self._lines, self._answers, began = SimpleQueue(), SimpleQueue(), time.perf_counter_ns()
        self._process = self._running.enter_context(self._started(port))
        try:
            with self.doing("start"):
                self._secrets.append(token := _pairing_token(self._process, self.home / "log"))
                ready_ns = time.perf_counter_ns() - began
            with self.doing("load the probe"):
                self._meet_the_probe()
            with self.doing("log in"):
                self.client = Client(port, self.received, self._secrets)
                self._running.callback(self.client.close)
                self.client.log_in(token)
            with self.doing("open a WebSocket"):
                self.client.connect()
            with self.doing("check its settings"):
                self._check_settings(self.client.call("server.getSettings", {}), disabled)
        except FAULTS as error:
            said = f"{self.explain(error)}{_hint(self.home / 'log')}"
            raise InputError(f"{self.launcher.checkout.given}: {said}") from None
        self.is_running = True
        return ready_ns

    def stop(self) -> None:
        """In good order, as a user would."""
        if self.is_running and self._process:
            with self.doing("stop"):
                self.wait_until_idle()
                self._ended_cpu_ns, self._ended_processes = self.usage()
                self.is_running = False
                psutil.Process(self._pid).terminate()
                try:
                    self._process.wait(patience_seconds())
                except TimeoutExpired:
                    raise TimeoutError from None
                self._running.close()

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def doing(self, step: str) -> Iterator[None]:
        """After a fault, the innermost step stays, for the message to name."""
        outer, self.step = self.step, step
        yield
        self.step = outer

    def explain(self, error: Exception) -> str:
        fault = f"{_in_words(error, self._process)}, at the step “{self.step}”"
        return explained(fault, self.home / "log", self._secrets, hide_quotes=self.is_private)

    def ask(self, question: str, given: object = None, *, patience: float = 1) -> Any:
        """A question for the script that is preloaded into it."""
        self._line.send({"question": question, "given": given})
        try:
            answer = self._answers.get(timeout=patience * patience_seconds())
        except Empty:
            raise TimeoutError from None
        if answer is None:
            raise ConnectionError
        return answer.get("answer")

    def usage(self) -> tuple[int, Counter[str]]:
        """Its CPU time and the processes that it started, since it first ran."""
        now: Json = self.ask("usage") if self.is_running else {"cpu": 0, "processes": {}}
        return self._ended_cpu_ns + now["cpu"], self._ended_processes + Counter(now["processes"])

    def wait_until_idle(self) -> None:
        """The last event is not the last work: reactors, Git and file writes may follow it."""
        if not self.is_running:
            return
        deadline, quiet, before = time.monotonic() + patience_seconds(), 0, self.ask("activity")
        while quiet < _QUIET_POLLS:
            time.sleep(_POLL_SECONDS)
            now = self.ask("activity")
            if time.monotonic() > deadline:
                raise ServerFault(f"was still busy after {patience_seconds():g} s")
            is_quiet = now["statements"] == before["statements"] and now["busy"] < _MOST_BUSY
            is_quiet = is_quiet and now["cpu"] < _MOST_CPU and not now["fileRequests"]
            quiet, before = quiet + 1 if is_quiet and not self._waits_for_a_child() else 0, now
        self.launcher.blocked_hosts |= set(before["blocked"])

    def expect(self, what: str, has_happened: Callable[[], object]) -> None:
        """It may take as long as it keeps storing events, as it does behind a burst."""
        head, deadline = None, time.monotonic() + patience_seconds()
        while not self.client.wait(has_happened, 1):
            earlier, head = head, self.head()
            if earlier not in (None, head):
                deadline = time.monotonic() + patience_seconds()
            elif time.monotonic() > deadline:
                self.ask("activity", patience=0.1)  # if it hangs, that is the news
                raise ServerFault(f"did not {what} within {patience_seconds():g} s")

    def head(self) -> int:
        """The sequence of its last event."""
        with suppress(sqlite3.OperationalError), closing(self.connect()) as db:
            (head,) = db.execute("SELECT max(sequence) FROM orchestration_events").fetchone()
            return int(head or 0)
        return 0

    def _waits_for_a_child(self) -> bool:
        """A stand-in, and any other helper that stays, is no sign of work."""
        with suppress(psutil.Error):
            return any(
                time.time() - child.create_time() < _YOUNG_SECONDS
                and child.status() != psutil.STATUS_ZOMBIE
                and not any(word.endswith("relay.py") for word in child.cmdline())
                for child in psutil.Process(self._pid).children()
            )
        return True  # one ended while we looked

    def _serve(self, line: Line) -> None:
        answers = self._answers
        self._lines.put(line)
        try:
            for answer in line:
                answers.put(answer)
        finally:
            answers.put(None)

    def _meet_the_probe(self) -> None:
        try:
            self._line = self._lines.get(timeout=patience_seconds() / 10)
        except Empty:
            raise ServerFault("does not run on Node, so nothing can be counted") from None
        about = self.ask("about")
        self._pid = int(about["pid"])
        versions = {name: str(about[name]) for name in ("node", "sqlite", "zlib") if name in about}
        self.launcher.versions = versions | {REPLAY_SQLITE: sqlite3.sqlite_version}
        if about.get("telemetry") != "false":
            raise ServerFault("was started with telemetry on")
        with suppress(psutil.AccessDenied):
            for each in psutil.Process(self._pid).net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and not ip_address(each.laddr[0]).is_loopback:
                    raise ServerFault("listens beyond this machine")

    def _furnish(self, disabled: Iterable[str]) -> None:
        for provider in (CODEX, CLAUDE):
            to_us = [str(self._control.port), self._control.greetings[provider]]
            lines = ["#!/bin/sh", f'exec {shlex.join([*script("relay.py"), *to_us])} "$@"', ""]
            if provider == CLAUDE:
                lines.insert(1, f'[ "$1" = --version ] && exec echo "{CLAUDE_VERSION}"')
            (self.home / provider).write_text("\n".join(lines), encoding="utf-8")
            (self.home / provider).chmod(0o700)
        settings = json.dumps(_private_settings(self.home, disabled))
        (self.userdata / "settings.json").write_text(settings, encoding="utf-8")

    @contextmanager
    def _started(self, port: int) -> Iterator[Process]:
        checkout, scratch = self.launcher.checkout, self.launcher.scratch
        setup = {"control": self._control.port, "greeting": self._control.greetings["probe"]}
        environment = _private_environment(checkout, self.home) | {
            "NODE_OPTIONS": node_preloading(Path(__file__).with_name("preload.cjs")),
            "WORKBENCH_SERVER": json.dumps(
                setup | {"port": port, "folder": str(self.call_log), "code": self.code_wanted}
            ),
        }
        environment["NODE_COMPILE_CACHE"] = str(self._code_cache)
        options = ["--host", HOST, "--port", str(port), "--base-dir", str(self.home / "base")]
        command = [*checkout.command, "serve", *options, str(folder := self.home / "workspace")]
        with scratch.running(command, environment, folder, self.home / "log") as process:
            yield process

    def _check_settings(self, taken: Json, disabled: set[str]) -> None:
        """One invalid value makes T3 discard the whole file, without a word."""
        providers = _providers_in(taken)
        for name, agent in ((CODEX, "Codex"), (CLAUDE, "Claude")):
            # A server that lists its providers knows no others. Absent instances take defaults.
            is_unknown = name != CODEX and name not in providers and "providers" in taken
            if not is_unknown and providers.get(name, {}).get("binaryPath") != str(
                self.home / name
            ):
                raise ServerFault(f"did not take our settings, and would run the real {agent}")
        if taken.get("enableProviderUpdateChecks"):
            raise ServerFault("did not take our settings, and would check for updates")
        mode = taken.get("responseStreamingMode")
        if mode == "turn" or {taken[name] for name in _STREAMING if name in taken} == {False}:
            raise ServerFault("did not take our settings, and would not stream")
        self.streams_paragraphs = mode == "paragraph"
        left_on = {name for name, each in providers.items() if each["enabled"]} - {CODEX, CLAUDE}
        if ignored := ", ".join(sorted(left_on & disabled)):
            raise ServerFault(f"did not take our settings, and left {ignored} on")
        if left_on:
            self.launcher.disabled |= left_on
            raise ProvidersLeftOn


def _private_settings(home: Path, disabled: Iterable[str]) -> Json:
    """In the words of every generation. Each ignores those of the others."""
    ours = {name: {"binaryPath": str(home / name)} for name in (CODEX, CLAUDE)}
    return {
        **dict.fromkeys(_STREAMING, True),
        **dict.fromkeys(_OFF, False),
        "responseStreamingMode": "paragraph",
        "projectSettingsFolded": True,  # or each project's scripts would be taken up
        "sidebarAutoSettleAfterDays": None,
        "automaticGitFetchInterval": 0,
        "providerHealthRefreshInterval": 0,
        "providers": {**ours, **{name: {"enabled": False} for name in disabled}},
        "providerInstances": {name: {"driver": name, "config": ours[name]} for name in ours},
    }


def _providers_in(settings: Json) -> dict[str, Json]:
    found = {
        name: each | {"enabled": bool(each.get("enabled"))}
        for name, each in settings.get("providers", {}).items()
    }
    for name, instance in settings.get("providerInstances", {}).items():
        config = instance.get("config") or {}
        is_on = False not in (instance.get("enabled"), config.get("enabled"))
        found[name] = config | {"enabled": is_on}
    return found


def _private_environment(checkout: Checkout, home: Path) -> dict[str, str]:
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


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as trial:
        return int(trial.getsockname()[1])


def _pairing_token(process: Process, log: Path) -> str:
    deadline = time.monotonic() + 3 * patience_seconds()
    while not (ready := _READY.search(log.read_text(encoding="utf-8", errors="replace"))):
        if process.poll() is not None:
            raise ServerFault("did not start")
        if time.monotonic() > deadline:
            raise ServerFault(f"printed no pairing token within {3 * patience_seconds():g} s")
        time.sleep(0.02)
    return ready[1]


def _in_words(error: Exception, process: Process | None) -> str:
    with suppress(TimeoutExpired):
        if process:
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


def _hint(log: Path) -> str:
    said = log.read_text(encoding="utf-8", errors="replace")
    if re.search("MODULE_NOT_FOUND|Cannot find (module|package)", said):
        return ". A module is missing: install the checkout's dependencies first"
    if re.search("(?i)migration.*(fail|error)|duplicate column", said):
        return ". The database must be one that T3 wrote, at this commit or one of its ancestors"
    return ""
