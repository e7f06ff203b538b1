"""Watches a whole program that knows nothing of the workbench, from its start to its exit."""

import atexit
import os
import platform
import sqlite3
from contextlib import ExitStack
from pathlib import Path

from workbench.probes.sqlite.hub import watching
from workbench.probes.sqlite.ledger import Ledger


def start(folder: Path) -> None:
    ledger, probe = Ledger(folder), ExitStack()
    ledger.environment = {"python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
    probe.enter_context(watching(ledger, ()))
    atexit.register(probe.close)  # registered first, and so run last
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=ledger.start_afresh)
