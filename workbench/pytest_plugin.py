"""The `costs` fixture. pytest loads this at every start, so it imports nothing until it is used."""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from workbench.guard import Costs


@pytest.fixture
def costs() -> "Costs":
    """Assert what code on SQLite costs: statements, rows, VM steps, pages, calls and memory."""
    from workbench.guard import Costs

    return Costs()


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(output_json: dict[str, Any]) -> None:
    """Counters depend on versions that pytest-benchmark does not record."""
    import sqlite3
    import zlib

    if any(benchmark["extra_info"] for benchmark in output_json["benchmarks"]):
        versions = {
            "sqlite_version": sqlite3.sqlite_version,
            "zlib_version": zlib.ZLIB_RUNTIME_VERSION,
        }
        output_json["machine_info"] = output_json["machine_info"] | versions
