"""The `workbench` command. Each command imports what it needs when it runs, for a quick start."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from workbench import __version__
from workbench.base.errors import InputError, needs_the_full_package
from workbench.base.text import printable
from workbench.cli import files, gate, programs, sources, studies

app = typer.Typer(
    help="Measure what T3 Code or any SQLite program costs, how that grows, and why.",
    epilog="Exit status: 0 done, 1 a check or a point failed, 2 bad usage or input.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "report": studies.report,
    "record": programs.record,
    "tune": programs.tune,
    "diagnose": files.diagnose,
    "shrink": files.shrink,
    "swap": files.swap,
    "try-fix": files.try_fix,
    "scrub": files.scrub,
    "list": studies.list_studies,
    "run": studies.run,
    "compare": gate.compare,
    "check": gate.check,
    "history": gate.history,
    "export": gate.export,
    "replay": sources.replay,
    "snapshot": sources.snapshot,
    "serve": sources.serve,
}
for name, command in _COMMANDS.items():
    # Options after the first word of a recorded command are that command's.
    app.command(name, context_settings={"allow_interspersed_args": name != "record"})(command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    studies.lab
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the release.")
    ] = False,
) -> None: ...


def main() -> None:
    # Being terminated, or losing the terminal, cleans up like Ctrl-C does. `nohup` keeps its say.
    for ending in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    try:
        with needs_the_full_package():
            app(prog_name="workbench")
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _refuse(f"{where}{error.strerror or error}")


def _refuse(message: str) -> NoReturn:
    print(f"workbench: {printable(message)}", file=sys.stderr)
    sys.exit(2)
