"""Whether more pages are touched because more is read, or only because the B-trees got deeper."""

import math
from collections.abc import Mapping

from workbench.probes.trace import SqlTrace

_FAN_OUT = 32  # or more, unless keys are hundreds of bytes long
_STEPS_PER_DESCENT = 2  # at the least: one loads the key, and one seeks it
_PAGES_PER_SPLIT = 8  # a write that fills a page also touches its neighbours and its parent


def beyond_tree_depth(traces: Mapping[int, SqlTrace]) -> bool:
    """`traces` are of the same work, by the size of its data. Each statement is judged alone."""
    (small, first), *larger = sorted(traces.items())
    before = {each.statement.fingerprint: each.pages_touched for each in first.totals()}
    for size, trace in larger:
        levels = math.ceil(math.log(max(size, 2) / max(small, 1), _FAN_OUT))
        for each in trace.totals():
            allowed = levels * each.vm_steps / _STEPS_PER_DESCENT
            allowed += _PAGES_PER_SPLIT * each.statements
            if (
                each.statement.counts_a_table
            ):  # no depth excuses it, however small the table still is
                allowed = each.statements
            if each.pages_touched - before.get(each.statement.fingerprint, 0) > allowed:
                return True
    return False
