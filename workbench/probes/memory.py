"""The memory probe: Python's heap, as memray sees it."""

import gc
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from workbench.files import scratch_directory

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_DEEPEST_STACK = 50


@dataclass
class HeapUse:
    """Sizes are None where memray does not run, which is Windows."""

    retained_bytes: int | None = None
    peak_bytes: int | None = None
    retained_by_site: dict[str, int] = field(default_factory=dict, repr=False)
    peak_by_site: dict[str, int] = field(default_factory=dict, repr=False)
    capture: bytes = field(default=b"", repr=False)  # memray's own file

    def flame_graph(self) -> str | None:
        """memray's HTML page of what was retained."""
        if not self.capture:
            return None
        with scratch_directory() as scratch:
            (scratch / "capture.bin").write_bytes(self.capture)
            options = "--leaks", "--no-web", "--output", "page.html", "capture.bin"
            command = sys.executable, "-m", "memray", "flamegraph", *options
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)
            return (scratch / "page.html").read_text(encoding="utf-8")


@contextmanager
def record_memory(*, sites: bool = True) -> Iterator[HeapUse]:
    """Measure what the block allocates and still holds when it ends, and its peak on the way.

    Without `sites` there are only the totals and no flame graph, in about half the time.
    """
    heap = HeapUse()
    if find_spec("memray") is None:
        yield heap
        return
    import memray

    with scratch_directory() as scratch:
        path = scratch / "capture.bin"
        gc.collect()  # also empties free lists, whose reuse memray would not see
        with memray.Tracker(
            path,
            # Otherwise objects up to 512 bytes hide inside pymalloc's arenas.
            trace_python_allocators=True,
            file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS,
        ):
            if not sites:
                sys.setprofile(None)  # memray's hook on every call. Those on allocations stay
            yield heap
            gc.collect()
        with memray.FileReader(path) as reader:
            retained = _by_site(reader.get_leaked_allocation_records())
            peak = _by_site(reader.get_high_watermark_allocation_records())
        heap.retained_bytes, heap.peak_bytes = sum(retained.values()), sum(peak.values())
        if sites:
            heap.retained_by_site, heap.peak_by_site = retained, peak
            heap.capture = path.read_bytes()


def _by_site(records: Iterable[Any]) -> dict[str, int]:
    import memray

    sizes: Counter[str] = Counter()
    for record in records:
        # Without a limit memray hides as many outer frames as were open when tracking began.
        stack = record.stack_trace(max_stacks=_DEEPEST_STACK)
        # pymalloc maps whole arenas, and the objects inside them are already counted one by one.
        if not (record.allocator == memray.AllocatorType.MMAP and record.size % 2**18 == 0):
            sizes[_site(stack)] += record.size
    return dict(sizes.most_common())


def _site(stack: list[tuple[str, str, int]]) -> str:
    """The innermost named function outside the standard library. Lines move between revisions."""
    for function, file, _ in stack:
        standard = file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file
        if not standard and (function == "<module>" or "<" not in function + file):
            return f"{function} ({Path(file).name})"
    return "the interpreter"
