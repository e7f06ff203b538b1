"""Arguments that several commands share, and the two streams that they write to."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from workbench.base.errors import InputError
from workbench.base.text import printable, scalar

if TYPE_CHECKING:
    from workbench.results.table import Results

Command = TypeVar("Command", bound=Callable[..., Any])

INTERRUPTED = 130


def flag(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, is_flag=True, help=help)


def repeatable(*names: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, metavar=metavar, multiple=True, help=f"{help} Repeatable.")


def path_option(name: str, metavar: str, help: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(name, type=Path, metavar=metavar, help=help, **more)


def path_argument(name: str, metavar: str) -> Callable[[Command], Command]:
    """Brackets around the metavar make it optional."""
    return click.argument(name, type=Path, metavar=metavar, required=not metavar.startswith("["))


as_json = flag("--json", "as_json", help="Print JSON, and nothing else, on stdout.")
anonymous = flag("--anonymous", help="Leave out ids, names and unknown keys, to publish it.")
databases = repeatable(
    "--database", "databases", metavar="PATTERN", help="Count only SQL on files such as app*.db."
)
keep = path_option("--keep", "NEW_DIR", "Save a recording for `tune`. It holds all the data.")


@dataclass(frozen=True)
class Measuring:
    """Where the points of a study run, and on which real server."""

    jobs: int | None
    scheduler: str | None
    fresh: bool
    checkout: Sequence[str]
    node: str | None
    heap_causes: bool

    def live_options(self) -> dict[str, object]:
        checkouts = list(self.checkout) or None
        return {"checkout": checkouts, "node": self.node, "heap_causes": self.heap_causes}


def measuring(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of `Measuring`, and passes them as one argument, `how`."""

    @click.option(
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Local processes. [default: one a core, up to 8]",
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Run the points on this Dask cluster.")
    @flag("--fresh", help="Reuse nothing from earlier runs.")
    @repeatable(
        "--checkout",
        metavar="[NAME=]PATH",
        help="A T3 checkout with its dependencies, or a command such as t3.",
    )
    @click.option("--node", metavar="PATH", help="The Node to run it on. [default: from PATH]")
    @flag("--heap-causes", help="Name what holds the server's heap. Slow.")
    @wraps(command)
    def bundled(**given: Any) -> None:
        how = Measuring(*(given.pop(each.name) for each in fields(Measuring)))
        command(how=how, **given)

    return bundled


def output(text: str) -> None:
    """UTF-8 on stdout, whatever the locale."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr)


def remark_on_recording(folder: Path) -> None:
    from workbench.recording.folder import PRIVATE

    remark(f"The recording in {folder} is private: it {PRIVATE}. `workbench tune` replays it.")


def exit_on_failures(results: "Results") -> None:
    failures = [note for note in results.notes if note.kind == "failure"]
    for note in failures:
        remark(f"{note.study}: {note.text}")
    if failures:
        sys.exit(1)


def parse_settings(settings: Sequence[str]) -> dict[str, list[object]]:
    from workbench.results.row import require_usable

    parsed: dict[str, list[object]] = {}
    for setting in settings:
        name, _, values = setting.partition("=")
        if not name.strip() or not values.strip():
            raise InputError(f"--set takes KEY=V1,V2, not {setting!r}")
        parsed.setdefault(name.strip(), []).extend(map(scalar, values.split(",")))
        for value in parsed[name.strip()]:
            require_usable(f"--set {name.strip()}", value)
    return parsed
