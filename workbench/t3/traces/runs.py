"""Where one run of the server ends and the next begins."""

import numpy as np

from workbench.t3.traces.columns import Ints, Spans
from workbench.t3.traces.span import STARTUP

_LONGEST_BOOT_NS, _SHORTEST_PAUSE_NS = 120 * 10**9, 60 * 10**9
_USUAL_GAPS_IN_A_PAUSE = 50
_SERVING = ("orchestration.command.", "ws.rpc.", "http.server")


def restarts(spans: Spans) -> Ints:
    """Their times. A server sets itself up before its start-up span opens, but serves nothing."""
    starts: Ints = spans.start[spans.named(STARTUP)]
    serving = spans.named(*(each for each in spans.operations if each.startswith(_SERVING)))
    up_since = spans.start[serving].min(initial=spans.start[0] + _LONGEST_BOOT_NS)
    is_restart = starts > up_since
    is_restart[1:] = True
    return np.compress(is_restart, starts)


def run_numbers(spans: Spans) -> Ints:
    """A long silence ends a run too: the machine slept, or a start-up went untraced."""
    gaps = spans.start[1:] - np.maximum.accumulate(spans.end)[:-1]
    usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 0
    resumed = spans.start[1:][gaps > max(_SHORTEST_PAUSE_NS, _USUAL_GAPS_IN_A_PAUSE * usual)]
    begun = np.union1d(restarts(spans), resumed)
    return np.searchsorted(begun, spans.start, "right").astype(np.int64)
