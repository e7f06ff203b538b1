"""How the user puts the copy in the source's place. We never do it for them."""

import os
import shlex
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from workbench.shrinking.publishing import SIDE_FILES

_JOURNAL_RULE = "Its -wal, -shm and -journal files must go with it: they would damage the copy."


@dataclass(frozen=True)
class Swap:
    advice: str
    command: str | None = None  # for a POSIX shell


def how_to_swap(source: Path, copy: Path, *, is_gzipped: bool) -> Swap:
    advice = (
        f"Stop the program, move its database away, and give the copy its name. {_JOURNAL_RULE}"
    )
    source, copy = source.resolve(), copy.resolve()
    # An archive is not the program's file, and a control character cannot be shown as it is.
    if is_gzipped or os.name != "posix" or not f"{source}{copy}".isprintable():
        return Swap(advice)
    names = (f"./before-shrink{f'-{n}' if n > 1 else ''}" for n in count(1))
    old = next(name for name in names if not os.path.lexists(source.parent / name))
    name = shlex.quote(f"./{source.name}")
    steps = [
        f"cd {shlex.quote(str(source.parent))}",
        f"test -f {shlex.quote(str(copy))}",
        f"mkdir -m 700 {old}",
        f"mv {name} {old}/",
        f"for end in {' '.join(SIDE_FILES)}; do "
        f"[ ! -e {name}$end ] || mv {name}$end {old}/ || exit; done",
        f"mv {shlex.quote(str(copy))} {name}",
    ]
    kept = f"Once the program works, delete {source.parent / old} to get the space back."
    return Swap(f"{advice} {kept}", "(" + " &&\n ".join(steps) + ")")
