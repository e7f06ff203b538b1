"""`tune`: prove the changes that were given on a recording, or search for some."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from workbench.errors import InputError
from workbench.files import scratch_directory
from workbench.programs.recording import Recording, open_recording
from workbench.progress import progress_bar
from workbench.text import counted
from workbench.tuning.change import UNPRICED_PRAGMAS, Change, Rewrite
from workbench.tuning.fidelity import not_replayed, remarks_on
from workbench.tuning.proof import prove
from workbench.tuning.replays import Replays
from workbench.tuning.result import Tuning
from workbench.tuning.search import search
from workbench.tuning.stopping import Stopper, stoppable
from workbench.tuning.transcribe import transcribe


def tune(
    recording: str | PathLike[str],
    changes: str | Sequence[str] = (),
    *,
    rewrites: Mapping[str, str] | None = None,
) -> Tuning:
    """Replay what `record(keep=...)` saved, without and with each change. With none, find some.

    A change is any SQL. `rewrites` maps a statement, or a part of one, to its replacement.
    """
    given = [Change((sql,)) for sql in ([changes] if isinstance(changes, str) else changes)]
    if not all(change.statements for change in given):
        raise InputError("a change holds no SQL")
    for old, new in (rewrites or {}).items():
        if not old.strip("; \t\r\n"):
            raise InputError("a rewrite needs the statement that it replaces")
        given.append(Change(rewrites=(Rewrite(old, new),)))
    opened = open_recording(Path(recording))
    return stoppable(lambda stop: _tune(opened, [*dict.fromkeys(given)], stop))


def _tune(recording: Recording, given: list[Change], stopper: Stopper) -> Tuning:
    with scratch_directory() as scratch:
        tape = transcribe(recording, scratch / "tape", stopper)
        with progress_bar("Replaying", None, " steps") as bar:
            may_write = not all(change.only_changes_plans for change in given)
            replays = Replays(tape, stopper, bar, reads_every_table=may_write)
            replays.expect(1 + len(given) + (len(given) > 1))
            base = replays.of(Change())
            inexact, remarks = not_replayed(tape, base), remarks_on(tape)
            changes = given or search(replays)
            proofs = {change: prove(tape, base, replays.of(change)) for change in changes}
            kept = [change for change in changes if not given or proofs[change].recommended]
            together = None
            try:
                if len(kept) > 1:
                    together = prove(tape, base, replays.of(sum(kept, Change())))
            except InputError as error:
                remarks.insert(0, f"The recommended changes cannot all be made: {error}")
    if not given:
        remarks.insert(0, f"The search took {counted(replays.count, 'replay')}.")
    for pragma in UNPRICED_PRAGMAS:
        if any(pragma in change.pragmas for change in given):
            remarks.insert(0, f"PRAGMA {pragma} was not measured: no counter sees what it changes.")
    ranked = sorted(
        proofs.values(),
        key=lambda each: (not each.recommended, each.identical is False, each.after.overall),
    )
    return Tuning(not given, base.totals, tuple(ranked), together, tuple(inexact), tuple(remarks))
