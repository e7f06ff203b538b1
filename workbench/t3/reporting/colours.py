"""A design keeps its look in every chart: reds before T3's fix, blues after it, greens for ours."""

from workbench.results.display.looks import AFTER, BEFORE, BETWEEN, OTHERS, Look

LOOKS = {
    **dict.fromkeys(("rescan", "raw", "streaming", "naive", "unweighed", "before"), BEFORE),
    **dict.fromkeys(("scoped", "stripped", "snapshot"), BETWEEN),
    **dict.fromkeys(("routed", "slim", "resume", "buffered", "paged", "t3", "after"), AFTER),
    **dict.fromkeys(("windowed", "v2"), OTHERS[0]),
    "full": Look("#A8320A", "8", "--"),
    "slimmed": OTHERS[1],
    "bounded": Look("#1F4A9E", "<", ".."),
    "lean": Look("#008F68", "*", "++++"),
    "lean-paged": Look("#006B4E", "h", "**"),
}
