"""The `workbench` command. Each command imports what it needs when it runs, for a quick start."""

import os
import signal
import sys
from typing import Any, NoReturn

import click

from workbench import __version__
from workbench.base.errors import InputError, needs_the_full_package, running_a_command
from workbench.base.text import printable
from workbench.cli import files, gate, programs, revisions, sources, studies
from workbench.cli.options import INTERRUPTED


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The most wanted first, and no sentence cut short."""
        rows = [(name, each.get_short_help_str(limit=200)) for name, each in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with running_a_command():
                return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which means that a check failed
            sys.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        *(revisions.diff, revisions.bisect, studies.report, programs.record, programs.tune),
        *(files.diagnose, files.shrink, files.swap, files.try_fix, sources.scrub),
        *(studies.list_studies, studies.run),
        *(gate.compare, gate.check, gate.history, gate.export),
        *(sources.replay, sources.snapshot, sources.serve, studies.lab),
    ],
    epilog="Exit status: 0 done, 1 a check or a point failed, 2 bad usage or input.",
    context_settings={"max_content_width": 100},
)
@click.version_option(__version__, message="%(version)s", help="Print the release.")
def app() -> None:
    """Measure what T3 Code or any SQLite program costs, how that grows, and why."""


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
