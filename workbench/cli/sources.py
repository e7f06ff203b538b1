"""The commands that read T3's event log."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.base.errors import InputError
from workbench.base.text import counted, printable
from workbench.cli.options import flag, output, path_argument, path_option, remark

if TYPE_CHECKING:
    from workbench.t3.files.reader import Source

SOURCE = "SOURCE is a T3 database or a JSON Lines event log, gzipped or not. It is only read."
_NOT_FOR_T3 = (
    "This is not a database for T3: it lacks T3's receipts, migrations and logins. "
    "For a smaller one that T3 can run on, use `workbench shrink`."
)


@contextmanager
def reading(path: Path) -> Iterator["Source"]:
    """Opens a source, and once the work is done says on stderr what was odd about it."""
    from workbench.t3.files.reader import open_source

    warn_if_stale(path)
    with open_source(path) as source:
        yield source
        _remark_on(source)


def warn_if_stale(path: Path) -> None:
    from workbench.base.subjects import stale_warning

    if warning := stale_warning(path):
        remark(warning)


def _remark_on(source: "Source") -> None:
    for line in source.remarks():
        remark(line)


@click.command(epilog=SOURCE)
@path_argument("source", "SOURCE")
@path_option("--into", "NEW.jsonl", "Must not exist yet. A name in .gz is gzipped.", required=True)
@click.option("--thread", metavar="ID", help="Only this thread, with what it depends on.")
def scrub(source: Path, into: Path, thread: str | None) -> None:
    """Write a log with the same events, structure and sizes, and none of the content."""
    from workbench.t3.files.scrub import scrub

    with reading(source) as opened:
        events, new_id = scrub(opened, into, thread)
    renamed = f" The thread is now {new_id}." if new_id else ""
    output(printable(f"{into}: {counted(events, 'event')}.{renamed}") + "\n")


@click.command(epilog=SOURCE)
@path_argument("source", "SOURCE")
@path_option("--into", "NEW.sqlite", "Must not exist yet.", required=True)
@click.option(
    "--variant",
    default="routed",
    show_default=True,
    metavar="NAME",
    help="The projection of v1 events.",
)
@flag("--rebuild", help="Store every event, then project as start-up does.")
def replay(source: Path, into: Path, variant: str, rebuild: bool) -> None:
    """Write a log's events and projections into a new database, for study and not for T3."""
    from workbench.experiment.variants import resolve_variant
    from workbench.t3.files import replay as replaying
    from workbench.t3.pipeline.v1.projectors import Projection
    from workbench.t3.pipeline.v1.variants import PROJECTIONS

    projection = resolve_variant(variant, PROJECTIONS.values(), Projection)
    with reading(source) as opened:
        replaying.replay(opened, into, projection, rebuild=rebuild)
    how = "rebuilt" if rebuild else "projected live"
    by = "" if opened.has_v2 else f" by {projection.name}"
    output(f"{into}: {opened.tally.events:,} events, {how}{by}.\n{_NOT_FOR_T3}\n")


@click.command(epilog=SOURCE)
@path_argument("source", "SOURCE")
@click.option("--thread", metavar="ID", help="This thread.")
@flag("--shell", help="The sidebar.")
@click.option(
    "--variant", metavar="NAME", help="A wire design. [default: slimmed, or bounded for v2]"
)
@click.option("--at", type=click.IntRange(min=0), metavar="SEQUENCE", help="Just after this event.")
@click.option(
    "--turn-limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="A page of a v1 thread. T3's clients ask for 10.",
)
@click.option("--before-cursor", metavar="CURSOR", help="The page before the one that gave this.")
def snapshot(
    source: Path,
    thread: str | None,
    shell: bool,
    variant: str | None,
    at: int | None,
    turn_limit: int | None,
    before_cursor: str | None,
) -> None:
    """Print the JSON body that a client would get, byte for byte."""
    from workbench.t3.files.projected import projected
    from workbench.t3.measuring.readings import body_for_a_client, wires_named
    from workbench.t3.pipeline.refusals import ThreadNotFound
    from workbench.t3.pipeline.transport.javascript import stringify
    from workbench.t3.pipeline.v1.wire import Attaches, Pages

    if shell == (thread is not None):
        raise InputError("give either --thread ID or --shell")
    wires = wires_named(variant)
    if shell and (turn_limit or before_cursor):
        raise InputError("only a thread has pages; give --thread ID")
    if before_cursor and not (turn_limit or isinstance(wires.get("v1"), Pages)):
        raise InputError("--before-cursor needs --turn-limit N")
    page = {"turn_limit": turn_limit, "before_cursor": before_cursor}
    writes = isinstance(wires.get("v1"), Attaches)
    with reading(source) as opened, projected(opened, at, thread, writable=writes) as db:
        try:
            body = body_for_a_client(db, thread, wires, **page)
        except ThreadNotFound as error:
            raise InputError(f"{source}: {error}; --shell lists the open ones") from None
    output(stringify(body))


@click.command(epilog=SOURCE)
@path_argument("source", "SOURCE")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=3773,
    show_default=True,
    metavar="N",
    help="On loopback; 0 picks a free one.",
)
def serve(source: Path, port: int) -> None:
    """Serve T3's HTTP and WebSocket API over a private copy of a log, until Ctrl-C."""
    from threading import Event

    from workbench.t3.files.reader import open_source
    from workbench.t3.files.replay import private_copy
    from workbench.t3.pipeline.mixed_service import service_over
    from workbench.t3.pipeline.transport.server import HOST, serving

    warn_if_stale(source)
    with (
        open_source(source) as opened,
        private_copy(opened) as copy,
        serving(service_over(copy), port) as server,
        suppress(KeyboardInterrupt),
    ):
        _remark_on(opened)
        output(f"Serving a private copy at http://{HOST}:{server.port}/api/orchestration/shell\n")
        # Without a timeout, Windows would not deliver Ctrl-C.
        while not Event().wait(1):
            pass
