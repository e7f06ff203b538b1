"""The figures that the README and the manual quote are those that the studies give.

A figure comes from the committed baseline, or from the file that `RESULTS` names. One that the
quick report lacks is measured here.
"""

import gzip
import os
import re
import sqlite3
import sys
import zlib
from functools import cache
from pathlib import Path

import pytest

from workbench import Results, sweep
from workbench.base.files import scratch_directory
from workbench.base.text import show

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROJECTIONS = "rescan scoped routed"


@cache
def saved_rows():
    if path := os.environ.get("RESULTS"):
        return Results.load(ROOT / path).rows
    with scratch_directory() as scratch:
        saved = scratch / "baseline.json"
        saved.write_bytes(gzip.decompress((ROOT / "data/baseline.json.gz").read_bytes()))
        return Results.load(saved).rows


@cache
def rows_at(study, variant, params):
    saved = [row for row in saved_rows() if (row.study, row.variant) == (study, variant)]
    found = [row for row in saved if dict(params).items() <= row.params.items()]
    return found or sweep(study, variant=variant, jobs=1, **dict(params)).rows


def of(study, **held):
    """`of(study)("a b", "x y")` stands for four figures: a's x and y, and then b's."""
    return lambda variants, metrics, **params: [
        (study, variant, tuple((held | params).items()), metric)
        for variant in variants.split()
        for metric in metrics.split()
    ]


delta = of("delta-cost", activities=4, message_bytes=1000, in_turn=True)
v1, v2 = (of("snapshot-size", turns=64, generation=each) for each in ("v1", "v2"))
kept = of("retained-memory", threads=60, open_request=True)
uptime, delivery = of("uptime", threads=5000), of("delivery", message_bytes=4000)
codex, claude = (
    of("transfer", provider=each, generation="v1") for each in ("codex", "claudeAgent")
)
codex_v2 = of("transfer", provider="codex", generation="v2")
hour, fixture = of("background", archived_threads=64), of("v2-wire")

TRANSFER = """total_wire_bytes snapshot_wire_bytes live_wire_bytes live_decoded_bytes
    live_messages""".split()
SIZES = "json_bytes gzip_bytes"
FIGURES = {
    "README.md": [
        (
            "| {}, four of them whole-thread reads | {}, none | {}, none |",
            delta("rescan routed lean", "statements"),
        ),
        (
            "| {}, all of it | {}, its last ten turns | {}, the same",
            v1("raw paged lean-paged", "json_bytes"),
        ),
        (
            "| {} | {} | {}, and {} in",
            kept("full slim lean", "json_bytes") + kept("lean", "shelved_bytes"),
        ),
        (
            "from {} at 4 to {} at 400",
            delta("rescan", "vm_steps") + delta("rescan", "vm_steps", activities=400),
        ),
    ],
    "docs/studies.md": [
        ("in a turn | {} | {} | {} |", delta(PROJECTIONS, "statements")),
        ("a turn id | {} | {} | {} |", delta(PROJECTIONS, "statements", in_turn=False)),
        ("reads | {} | {} | {} |", delta(PROJECTIONS, "scans")),
        ("at 4 activities | {} | {} | {} |", delta(PROJECTIONS, "vm_steps")),
        ("at 200 | {} | {} | {} |", delta(PROJECTIONS, "vm_steps", activities=200)),
        ("{} a delta at 1 kB", delta("routed", "wal_bytes")),
        ("and {} at 200 kB", delta("routed", "wal_bytes", message_bytes=200_000)),
        (
            "takes {} statements whatever the history, and writes {}",
            delta("v2", "statements wal_bytes"),
        ),
        ("{} of WAL at those", delta("v2", "wal_bytes", message_bytes=200_000)),
        *(
            (f"v1 `{name}` | {{}} | {{}} |", v1(name, SIZES))
            for name in ("raw", "slimmed", "paged")
        ),
        *((f"v2 `{name}` | {{}} | {{}} |", v2(name, SIZES)) for name in ("raw", "bounded")),
        ("| {} | 71 MB |", kept("full", "json_bytes", open_request=False)),
        ("| {} | 0.26 MB |", kept("slim", "json_bytes", open_request=False)),
        ("| {} | 4.7 MB |", kept("slim", "json_bytes")),
        *(
            (f"| `{metric}` | {{}} / {{}} |", codex("slimmed", metric) + claude("slimmed", metric))
            for metric in TRANSFER
        ),
        *((f"| `{metric}` | {{}} |", codex_v2("bounded", metric)) for metric in TRANSFER),
        ("`raw` takes {}.", codex("raw", "total_wire_bytes")),
        *(
            (
                f"| `{name}` | {{}} | {{}} | {{}} |",
                delivery(name, "events_per_byte stored_bytes_per_byte wal_bytes_per_byte"),
            )
            for name in ("streaming", "buffered")
        ),
        *(
            (
                f"| {frame} | `{name}` | {{}} | {{}} |",
                fixture(name, "object_bytes rpc_bytes", fixture=which, frame=frame),
            )
            for which, frame, names in (
                ("A", "snapshot", "raw windowed bounded"),
                ("A", "event", "raw bounded"),
                ("B", "fetch, then send", "raw"),
            )
            for name in names.split()
        ),
        (
            "takes {}, against {} for a",
            of("reconnect", missed_events=16)("resume snapshot", "json_bytes"),
        ),
        ("while idle | {} | {} |", hour("t3 naive", "rows_read", scenario="idle")),
        ("notified | {} | {} |", hour("t3 naive", "notifications", scenario="idle")),
        ("relay that is down | {} | {} |", hour("t3 naive", "relay_requests", scenario="outage")),
        ("remote that is down | {} | {} |", hour("t3 naive", "git_warnings", scenario="outage")),
    ],
    "docs/designs.md": [
        ("in a turn | {} | {} |", delta("routed lean", "statements")),
        (
            "| {}, {} |",
            delta("routed", "wal_bytes") + delta("routed", "wal_bytes", message_bytes=200_000),
        ),
        *(
            ("| {} at both", delta("lean", "wal_bytes", message_bytes=size))
            for size in (1000, 200_000)
        ),
        (
            "| {} | {}, and {} in temporary tables",
            kept("slim", "json_bytes") + kept("lean", "json_bytes shelved_bytes"),
        ),
        (
            "| {} | {}, and {} in temporary tables",
            uptime("slim", "json_bytes") + uptime("lean", "json_bytes shelved_bytes"),
        ),
        ("| {}; {} | {}; {} |", v1("paged lean-paged", SIZES)),
        (
            "| {}; {} | {}; {} |",
            codex("slimmed lean", "snapshot_decoded_bytes snapshot_wire_bytes"),
        ),
        ("| {}; {} | {}; {} |", codex("slimmed lean", "live_decoded_bytes live_wire_bytes")),
        (
            "snapshot frame | {} B | {} B |",
            fixture("bounded lean", "rpc_bytes", fixture="A", frame="snapshot"),
        ),
        (
            "| {}; {} | {}; {} |",
            of("streamed-answer", answer_bytes=32_000)(
                "bounded lean", "live_decoded_bytes live_wire_bytes"
            ),
        ),
    ],
}


def spellings(figure):
    *point, metric = figure
    if metric == "vm_steps" and sqlite3.sqlite_version != "3.40.1":
        pytest.skip("the manual's VM steps are those of SQLite 3.40.1")
    if ("gzip" in metric or "wire" in metric) and "ng" in zlib.ZLIB_RUNTIME_VERSION:
        pytest.skip("zlib-ng compresses to other sizes")
    (row,) = (row for row in rows_at(*point) if row.metric == metric)
    return show(row.value, row.unit), f"{row.value:,}"


@pytest.mark.parametrize(
    ("page", "sentence", "figures"),
    [(page, *claim) for page, claims in FIGURES.items() for claim in claims],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_quoted_figure_is_current(page, sentence, figures):
    rounded, exact = (sentence.format(*each) for each in zip(*map(spellings, figures), strict=True))
    text = " ".join((ROOT / page).read_text(encoding="utf-8").split())
    if exact not in text and rounded not in text:
        pytest.fail(f"{page} should say: {rounded}")


HEAP = r"([\d.]+ [kM]B)"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the manual's heap is Python 3.11's")
@pytest.mark.parametrize(
    ("page", "pattern", "variant", "open_request"),
    [
        *(
            ("README.md", rf"a request open(?: \| [\d.]+ MB){{{n}}} \| {HEAP}", name, True)
            for n, name in enumerate(("full", "slim", "lean"))
        ),
        ("docs/studies.md", rf"`full` \| {HEAP}", "full", False),
        ("docs/studies.md", rf"`slim` \| {HEAP}", "slim", False),
        ("docs/studies.md", rf"open on each \| {HEAP}", "slim", True),
    ],
)
def test_a_quoted_heap_size_is_within_a_tenth(page, pattern, variant, open_request):
    pytest.importorskip("memray")
    number, unit = re.search(pattern, (ROOT / page).read_text(encoding="utf-8"))[1].split()
    quoted = float(number) * {"kB": 1e3, "MB": 1e6}[unit]
    assert retained_bytes(variant, open_request) == pytest.approx(quoted, rel=0.1)


@cache
def retained_bytes(variant, open_request):
    """The committed baseline has only exact rows."""
    point = {"variant": variant, "threads": 60, "open_request": open_request, "generation": "v1"}
    saved = Results(saved_rows()).where(study="retained-memory", metric="retained_bytes", **point)
    return (saved if saved.rows else sweep("retained-memory", jobs=1, **point)).value(
        "retained_bytes"
    )
