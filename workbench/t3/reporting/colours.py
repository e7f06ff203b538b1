"""A design keeps its look in every chart: T3 before its fix, on the way, and after it."""

from workbench.results.display.theme import AFTER, BEFORE, BETWEEN, OTHERS, Look

LOOKS = {
    **dict.fromkeys(("rescan", "full", "raw", "streaming", "naive", "unweighed"), BEFORE),
    **dict.fromkeys(("scoped", "stripped", "snapshot"), BETWEEN),
    **dict.fromkeys(("routed", "slim", "resume", "buffered", "bounded", "paged", "t3"), AFTER),
    **dict.fromkeys(("windowed", "v2"), OTHERS[0]),
    "slimmed": OTHERS[1],
    "lean": Look("#009E73", "*", "++++"),
    "lean-paged": Look("#004D38", "h", "**"),
}
