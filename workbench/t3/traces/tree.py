"""Which span ran inside which."""

from collections.abc import Iterator

import numpy as np

from workbench.t3.traces.columns import Flags, Ints, Spans

NONE = -1
_DEEPEST = 200


def named_parents(spans: Spans) -> Ints:
    """The place of the span that each names as its parent, if it is in the trace."""
    ids, rank = np.unique(spans.id, return_inverse=True)
    wanted = np.searchsorted(ids, spans.parent_id).clip(max=len(ids) - 1)
    # Should an id come again after a restart, the latest span to start before the child has it.
    places = np.arange(len(spans))
    keys = np.sort(rank * len(spans) + places)
    latest = np.searchsorted(keys, wanted * len(spans) + places) - 1
    found = keys[np.maximum(latest, np.searchsorted(keys, wanted * len(spans)))] % len(spans)
    return np.where((ids[wanted] == spans.parent_id) & (spans.parent_id != 0), found, NONE)


def enclosing(spans: Spans, named: Ints) -> Ints:
    """A background job names the span that set it up, long after that ended. It is not inside."""
    parent = np.where((named != NONE) & (spans.start <= spans.end[named]), named, NONE)
    for depth, (below, _) in enumerate(ancestry(parent), start=1):
        if depth > _DEEPEST:  # or in a circle
            parent[below] = NONE
            break
    return parent


def ancestry(parent: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Spans with their parents, then with their grandparents, and so on."""
    below = np.flatnonzero(parent != NONE)
    above = parent[below]
    while len(below):
        yield below, above
        goes_on = parent[above] != NONE
        below, above = below[goes_on], parent[above[goes_on]]


def nearest(parent: Ints, wanted: Flags) -> Ints:
    """For each span: itself if it is wanted, or else the closest wanted span that it is inside."""
    found = np.where(wanted, np.arange(len(parent)), NONE)
    for below, above in ancestry(parent):
        is_new = (found[below] == NONE) & wanted[above]
        found[below[is_new]] = above[is_new]
    return found
