"""What a Python caller reads when something goes wrong."""

import re
import sqlite3
from contextlib import closing

import pytest

from workbench import InputError, Routed, compare, diagnose, shrink, sweep, tune


class Broken(Routed):
    def project(self, db, event):
        raise KeyError("my own mistake")


def test_a_projectors_error_survives_narrowing_comparing_and_plotting():
    held = {"activities": 4, "message_bytes": 1000, "in_turn": True}
    main, branch = (sweep("delta-cost", variant=each, **held) for each in ("routed", Broken))
    narrowed = branch.where(metric="vm_steps")
    assert "KeyError: 'my own mistake'" in repr(compare(main.where(metric="vm_steps"), narrowed))
    for ask in (narrowed.plot, branch.plot, branch.value, branch.growth, branch.causes):
        with pytest.raises(InputError, match=r"my own mistake.*test_errors\.py"):
            ask("vm_steps")
    assert not branch.where(study="another").notes


@pytest.mark.parametrize(
    ("call", "argument", "command", "flag"),
    [
        (lambda: shrink("a.db"), "dry_run=True", "shrink a.db", "--dry-run"),
        (
            lambda: shrink("a.db", dry_run=True, drop="deleted"),
            "drop=",
            "shrink a.db --dry-run --drop deleted",
            "--drop",
        ),
        (
            lambda: diagnose("a.db", anonymous=True, show_values=True),
            "show_values=True",
            "diagnose a.db --anonymous --show-values",
            "--show-values",
        ),
        (lambda: tune("absent"), "keep=", "tune absent", "--keep"),
        (lambda: sweep("server-delta"), "checkout=", "run server-delta", "--checkout"),
    ],
)
def test_an_error_names_what_its_reader_would_type(cli, call, argument, command, flag):
    with closing(sqlite3.connect("a.db")) as db:
        db.execute("CREATE TABLE t (a)")
    assert flag in cli(*command.split()).refusal()
    with pytest.raises(InputError, match=re.escape(argument)) as refusal:
        call()
    assert "--" not in str(refusal.value)
