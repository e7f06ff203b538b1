"""The memory probe: Python's heap, by the line that built it or the field that holds it."""

import gc
import subprocess
import sys
import sysconfig
import threading
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.base.files import scratch_directory

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_DEEPEST_STACK = 50
_NEGLIGIBLE_SHARE = 0.01
_ELSEWHERE = "(held outside this state)"
_SEQUENCES = list, tuple, set, deque


@dataclass
class HeapUse:
    """Sizes are None where memray does not run, which is Windows."""

    retained_bytes: int | None = None
    peak_bytes: int | None = None
    retained_by_site: dict[str, int] = field(default_factory=dict, repr=False)
    peak_by_site: dict[str, int] = field(default_factory=dict, repr=False)
    capture: bytes = field(default=b"", repr=False)  # memray's own file
    # Not in the sizes above: what threads that were already running held, at the peak or the end.
    other_threads_bytes: int | None = None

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

    That includes the threads that it starts, and the work that it gives to a `ThreadPoolExecutor`.
    Without `sites` there are only the totals and no flame graph, in about half the time.
    """
    heap = HeapUse()
    if find_spec("memray") is None:
        yield heap
        return
    import memray

    with scratch_directory() as scratch:
        path = scratch / "capture.bin"
        others = set(threading.enumerate()) - {threading.current_thread()}
        formats = memray.FileFormat
        gc.collect()  # also empties free lists, whose reuse memray would not see
        with (
            _following_pools(others),
            memray.Tracker(
                path,
                # Otherwise objects up to 512 bytes hide inside pymalloc's arenas.
                trace_python_allocators=True,
                # The quicker format knows only one peak, that of the whole process.
                file_format=formats.ALL_ALLOCATIONS if others else formats.AGGREGATED_ALLOCATIONS,
            ),
        ):
            if not sites:
                sys.setprofile(None)  # memray's hook on every call. Those on allocations stay
            yield heap
            gc.collect()
        with memray.FileReader(path) as reader:
            retained, peak, heap.other_threads_bytes = _read(reader, is_alone=not others)
        heap.retained_bytes, heap.peak_bytes = sum(retained.values()), sum(peak.values())
        if sites:
            heap.retained_by_site, heap.peak_by_site = retained, peak
            heap.capture = path.read_bytes()


@contextmanager
def _following_pools(others: set[threading.Thread]) -> Iterator[None]:
    """A pool's thread may be older than the block, and still do its work."""
    submit, foreign = ThreadPoolExecutor.submit, set(others)

    def adopted(work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        foreign.discard(thread := threading.current_thread())
        thread.name = thread.name  # memray hears of a name only when it is set
        return work(*arguments, **named)

    def following(pool: ThreadPoolExecutor, work: Any, /, *arguments: Any, **named: Any) -> Any:
        call = (work,) if threading.current_thread() in foreign else (adopted, work)
        return submit(pool, *call, *arguments, **named)

    ThreadPoolExecutor.submit = following  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _read(reader: Any, *, is_alone: bool) -> tuple[dict[str, int], dict[str, int], int]:
    """The block's retained bytes by site, its peak by site, and the other threads' bytes."""
    first_thread = reader.metadata.main_thread_id

    def is_own(record: Any) -> bool:
        # Only a thread that started or was adopted under the tracker has a name.
        return is_alone or record.tid == first_thread or bool(record.thread_name)

    leaked = list(reader.get_leaked_allocation_records(merge_threads=False))
    highest = list(reader.get_high_watermark_allocation_records(merge_threads=False))
    others_at_end, others_at_peak = (
        sum(each.size for each in records if not is_own(each)) for records in (leaked, highest)
    )
    peak = _by_site(filter(is_own, highest))
    if others_at_peak > _NEGLIGIBLE_SHARE * sum(peak.values()):  # they may have set its moment
        _, moment = _replay(reader.get_allocation_records(), is_own)
        live, _ = _replay(islice(reader.get_allocation_records(), moment), is_own)
        peak = _by_site(live)
    return _by_site(filter(is_own, leaked)), peak, max(others_at_end, others_at_peak)


def _replay(records: Iterable[Any], is_own: Callable[[Any], bool]) -> tuple[Iterable[Any], int]:
    """The block's allocations that are left, and after how many records they were largest."""
    from memray import AllocatorType

    frees = {int(AllocatorType[name]) for name in ("FREE", "PYMALLOC_FREE", "MUNMAP")}
    live: dict[int, Any] = {}
    size = most = moment = 0
    for count, record in enumerate(records, start=1):
        if freed := live.pop(record.address, None):
            size -= freed.size
        if record.allocator not in frees and is_own(record) and not _is_arena(record):
            live[record.address] = record
            size += record.size
            if size > most:
                most, moment = size, count
    return live.values(), moment


def _is_arena(record: Any) -> bool:
    """pymalloc maps whole arenas, and the objects inside them are already counted one by one."""
    if record.size % 2**18:
        return False
    from memray import AllocatorType

    return bool(record.allocator == AllocatorType.MMAP)


def _by_site(records: Iterable[Any]) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    sites: dict[int, str] = {}
    for record in (each for each in records if not _is_arena(each)):
        if record.stack_id not in sites:
            # Without a limit memray hides as many outer frames as were open when tracking began.
            sites[record.stack_id] = _site(record.stack_trace(max_stacks=_DEEPEST_STACK))
        sizes[sites[record.stack_id]] += record.size
    return dict(sizes.most_common())


def _site(stack: list[tuple[str, str, int]]) -> str:
    """The innermost named function outside the standard library. Lines move between revisions."""
    for function, file, _ in stack:
        standard = file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file
        if not standard and (function == "<module>" or "<" not in function + file):
            return f"{function} ({Path(file).name})"
    return "the interpreter"


def heap_by_field(
    value: object, total: int, names: Container[str], owner: object = None
) -> dict[str, int]:
    """Split `total` by path, such as `threads[].activities[]`. Keys outside `names` show as `*`.

    What the value's `owner` keeps beside it is named by attribute, such as `self.recent[]`.
    An object that several fields share counts for the first. Constants that were there before the
    measurement can take the sum past `total`, and then each part is scaled down.
    """
    sizes: Counter[str] = Counter()
    seen: set[int] = set()

    @cache
    def member(path: str, key: object) -> str:
        return f"{path}.{key if key in names else '*'}"

    def visit(node: object, path: str) -> None:
        if id(node) in seen:
            return
        seen.add(id(node))
        sizes[path] += sys.getsizeof(node)
        if isinstance(node, dict):
            for key, child in node.items():
                if id(key) not in seen:  # which nearly all are, and a call is dear
                    visit(key, path)
                visit(child, member(path, key))
        elif isinstance(node, _SEQUENCES):
            for item in node:
                visit(item, f"{path}[]")

    visit(value, "")
    for attribute, held in getattr(owner, "__dict__", {}).items():
        visit(held, f"self.{attribute}")
    whole = max(sizes.total(), total)
    parts = {
        path.removeprefix(".") or "(top level)": size * total // whole
        for path, size in sizes.most_common()
    }
    return parts | {_ELSEWHERE: total - sum(parts.values())}
