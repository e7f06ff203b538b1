"""The commands that read someone's own log."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.base.errors import InputError
from workbench.cli.options import SourceArgument, output, remark

if TYPE_CHECKING:
    from workbench.t3.files.reader import Source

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
    from workbench.t3.files.homes import stale_warning

    if warning := stale_warning(path):
        remark(warning)


def _remark_on(source: "Source") -> None:
    for line in source.remarks():
        remark(line)


def replay(
    source: SourceArgument,
    into: Annotated[Path, typer.Option(metavar="NEW.sqlite", help="Must not exist yet.")],
    variant: Annotated[
        str, typer.Option(metavar="NAME", help="The projection of v1 events.")
    ] = "routed",
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Store every event, then project as start-up does.")
    ] = False,
) -> None:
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


def snapshot(
    source: SourceArgument,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="This thread.")] = None,
    shell: Annotated[bool, typer.Option("--shell", help="The sidebar.")] = False,
    variant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A wire design. [default: slimmed, or bounded for v2]"),
    ] = None,
    at: Annotated[
        int | None, typer.Option(metavar="SEQUENCE", min=0, help="Just after this event.")
    ] = None,
    turn_limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="A page of a v1 thread. T3's clients ask for 10."),
    ] = None,
    before_cursor: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="The page before the one that gave this.")
    ] = None,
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


def serve(
    source: SourceArgument,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="On loopback; 0 picks a free one.")
    ] = 3773,
) -> None:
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
