"""A saved file of each kind that becomes a page."""

import gzip
from dataclasses import replace
from pathlib import Path

from tests.results.handmade import results, row
from workbench.results.waste import Waste
from workbench.revisions.result import CostChange, Diff

STORED = Path(__file__).parents[1] / "released" / "stored"
SCAN = "SELECT id, note FROM orders_of_returning_customers_by_region WHERE customer_id = ?"


def released(name, folder):
    path = folder / f"{name}.json"
    path.write_bytes(gzip.decompress((STORED / f"{name}.json.gz").read_bytes()))
    return path


def _scanning(metric, cost, **point):
    found = row(50 + cost, metric, causes={"INSERT": 50, SCAN: cost}, **point)
    return replace(found, callers={SCAN: {"shop.listing:11": cost}})


def recording(times=1):
    rows = [
        _scanning(metric, times * each * n, study="record", variant="default", n=n)
        for metric, each in (("vm_steps", 9000), ("statements", 1), ("rows_read", 5))
        for n in (100, 200, 400)
    ]
    found = Waste("missing-index", "It scans.", "Index it.", {"statement": SCAN, "caller": "a:1"})
    measured = results(*rows, command="python shop.py '<b>{n}'", revision="unknown")
    return replace(measured, findings=(found,))


def checkouts():
    rows = [
        replace(
            _scanning("rows_read", each * n, study="server-delta", variant=name, activities=n),
            subject="t3",
        )
        for name, each in (("old", 1), ("new", 3))
        for n in (4, 40, 400)
    ]
    return results(*rows)


def builds(folder):
    """Builds 5 to 9 cost twice as much."""
    folder.mkdir()
    for number in range(1, 12):
        recording(2 if 5 <= number < 10 else 1).save(folder / f"build-{number}.json")
    return folder


def a_diff():
    change = CostChange(
        *("regression", "tests", {"test": "test_shop.py::test_list"}, "statements", 2, 52, SCAN),
        *("shop.py:41", [], False, "count", "2 → 52", "+50"),
    )
    return Diff(1, [change], None, "no tool saw it", 0, "", [], [], [], ("a", "b"), False, False)
