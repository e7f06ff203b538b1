"""`tune`: prove the changes that were given on a recording, or search for some."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from workbench.base.errors import InputError, checked
from workbench.base.files import scratch_directory
from workbench.base.place import Place
from workbench.base.progress import progress_bar
from workbench.base.text import counted
from workbench.recording.folder import Recording, open_recording
from workbench.sqlite.files import copy_database, database_in, explaining_sql
from workbench.sqlite.statements import is_empty, require_text
from workbench.sqlite.stopping import Stopper, stoppable
from workbench.tuning.change import UNPRICED_PRAGMAS, Change, Rewrite
from workbench.tuning.masking import MASK, Masker
from workbench.tuning.prepared import prepare
from workbench.tuning.proof import Proof, not_replayed, prove, remarks_on, setup_in
from workbench.tuning.replays import Replays
from workbench.tuning.result import Tuning
from workbench.tuning.search import Found, search


@checked
def tune(
    recording: str | PathLike[str],
    changes: str | Sequence[str] = (),
    *,
    rewrites: Mapping[str, str] | None = None,
    database: str | PathLike[str] | None = None,
    show_values: bool = False,
) -> Tuning:
    """Replay what `record(keep=...)` saved, without and with each change. With none, find some.

    A change is any SQL. `rewrites` maps a statement, or a part of one, to its replacement.
    With `database`, reads are priced on a copy of that file.
    Values in that SQL, and in the advice, are masked unless `show_values` is given.
    """
    given = []
    for sql in [changes] if isinstance(changes, str | bytes) else changes:
        require_text("a change", sql)
        if is_empty(sql):
            raise InputError("a change holds no SQL")
        given.append(Change((sql,)))
    for old, new in (rewrites or {}).items():
        require_text("what a rewrite replaces", old)
        require_text("a rewrite", new)
        if is_empty(old):
            raise InputError("a rewrite needs the statement that it replaces")
        given.append(Change(rewrites=(Rewrite(old, new),)))
    opened = open_recording(Path(recording))
    with scratch_directory() as scratch:
        real = None if database is None else _copy(Path(database).expanduser(), scratch)
        return stoppable(partial(_tune, opened, [*dict.fromkeys(given)], real, Masker(show_values)))


def _copy(source: Path, folder: Path) -> Path:
    with ExitStack() as stack, explaining_sql(place := Place(source)):
        with place.explaining():
            database = database_in(source, stack)
        if not database:
            raise place.error("is not an SQLite database")
        copy_database(database, copy := folder / "real.sqlite")
    return copy


def _tune(
    recording: Recording, given: list[Change], real: Path | None, masker: Masker, stopper: Stopper
) -> Tuning:
    with scratch_directory() as scratch:
        prepared = prepare(recording, scratch / "steps", stopper, real)
        with progress_bar("Replaying", None, " steps") as bar:
            may_write = not all(change.only_changes_plans for change in given)
            replays = Replays(prepared, stopper, bar, masker, compares_everything=may_write)
            replays.expect(1 + len(given) + (len(given) > 1))
            base = replays.of(Change())
            inexact, remarks = not_replayed(prepared, base), remarks_on(prepared, base.totals)
            found = Found(given) if given else search(replays, masker)
            changes = found.changes
            proofs = {change: prove(prepared, base, replays.of(change)) for change in changes}
            kept = [change for change in changes if not given or proofs[change].recommended]
            together = None
            try:
                if len(kept) > 1:
                    together = prove(prepared, base, replays.of(sum(kept, Change())))
            except InputError as error:
                remarks.insert(0, f"The recommended changes cannot all be made: {error}")
    if not given:
        remarks.insert(0, f"The search took {counted(replays.count, 'replay')}.")
    for pragma in UNPRICED_PRAGMAS:
        if any(pragma in change.pragmas for change in given):
            remarks.insert(0, f"PRAGMA {pragma} was not measured: no counter sees what it changes.")
    ranked = sorted(
        (_masked(proof, masker) for proof in proofs.values()),
        key=lambda each: (not each.recommended, each.identical is False, each.after.overall),
    )
    together = together and _masked(together, masker)
    near_misses = tuple(_masked(proof, masker) for proof in found.near_misses)
    return Tuning(
        not given,
        base.totals,
        tuple(ranked),
        together,
        tuple(inexact),
        tuple(remarks),
        found.unread,
        found.unsafe,
        near_misses,
        setup_in(prepared, base),
    )


def _masked(proof: Proof, masker: Masker) -> Proof:
    sql, old = masker.sql(proof.sql), proof.replaces and masker.sql(proof.replaces)
    hides_values = not masker.shows_values and MASK in f"{sql} {old}"
    return replace(proof, sql=sql, replaces=old, hides_values=hides_values)
