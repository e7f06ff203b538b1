"""The memory probe: Python's heap, by the line that built it or the field that holds it."""

import gc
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
from itertools import dropwhile, islice
from pathlib import Path
from traceback import walk_stack
from typing import Any

from workbench.base.files import scratch_directory
from workbench.display.flame import Stacks, flame_graph

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_DEEPEST_STACK = 50
_NEGLIGIBLE_SHARE = 0.01
_ELSEWHERE, _INTERPRETER = "(held outside this state)", "the interpreter"
_SEQUENCES = list, tuple, set, deque


@dataclass
class HeapUse:
    """Sizes are None where memray does not run, which is Windows."""

    retained_bytes: int | None = None
    peak_bytes: int | None = None
    retained_by_site: dict[str, int] = field(default_factory=dict, repr=False)
    peak_by_site: dict[str, int] = field(default_factory=dict, repr=False)
    retained_by_stack: Stacks = field(default_factory=dict, repr=False)
    peak_by_stack: Stacks = field(default_factory=dict, repr=False)
    # Not in the sizes above: what threads that were already running held, at the peak or the end.
    other_threads_bytes: int | None = None

    def flame_graph(self, *, peak: bool = False) -> str | None:
        """An HTML page of what was retained, or held at the peak. Each stack ends in its site."""
        if not (self.retained_by_stack or self.peak_by_stack):
            return None
        if peak:
            return flame_graph("The heap at its peak", self.peak_by_stack, self.peak_by_site)
        return flame_graph("The retained heap", self.retained_by_stack, self.retained_by_site)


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
            heap.retained_by_site, heap.peak_by_site = _by_site(retained), _by_site(peak)
            heap.retained_by_stack, heap.peak_by_stack = map(_from_the_block, (retained, peak))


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


def _read(reader: Any, *, is_alone: bool) -> tuple[Stacks, Stacks, int]:
    """The block's retained bytes, its peak, and the other threads' bytes."""
    first_thread = reader.metadata.main_thread_id

    def is_own(record: Any) -> bool:
        # Only a thread that started or was adopted under the tracker has a name.
        return is_alone or record.tid == first_thread or bool(record.thread_name)

    leaked = list(reader.get_leaked_allocation_records(merge_threads=False))
    highest = list(reader.get_high_watermark_allocation_records(merge_threads=False))
    others_at_end, others_at_peak = (
        sum(each.size for each in records if not is_own(each)) for records in (leaked, highest)
    )
    peak = _by_stack(filter(is_own, highest))
    if others_at_peak > _NEGLIGIBLE_SHARE * sum(peak.values()):  # they may have set its moment
        _, moment = _replay(reader.get_allocation_records(), is_own)
        live, _ = _replay(islice(reader.get_allocation_records(), moment), is_own)
        peak = _by_stack(live)
    return _by_stack(filter(is_own, leaked)), peak, max(others_at_end, others_at_peak)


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


def _by_stack(records: Iterable[Any]) -> Stacks:
    sizes: Counter[tuple[str, ...]] = Counter()
    stacks: dict[int, tuple[str, ...]] = {}
    for record in (each for each in records if not _is_arena(each)):
        if record.stack_id not in stacks:
            # Without a limit memray hides as many outer frames as were open when tracking began.
            frames = reversed(record.stack_trace(max_stacks=_DEEPEST_STACK))
            named = tuple(filter(None, (_site(function, file) for function, file, _ in frames)))
            stacks[record.stack_id] = named or (_INTERPRETER,)
        sizes[stacks[record.stack_id]] += record.size
    return sizes


@cache
def _site(function: str, file: str) -> str:
    """Only of a named function outside the standard library. Lines move between revisions."""
    standard = file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file
    is_named = function == "<module>" or "<" not in function + file
    return f"{function} ({Path(file).name})" if is_named and not standard else ""


def _by_site(stacks: Stacks) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for stack, size in stacks.items():
        sizes[stack[-1]] += size
    return dict(sizes.most_common())


def _from_the_block(stacks: Stacks) -> Stacks:
    """Without the callers of the function that holds the block, which is still running."""
    frames = (frame.f_code for frame, _ in walk_stack(sys._getframe(2)))
    sites = (_site(code.co_name, code.co_filename) for code in frames)
    callers = set([*filter(None, sites)][1:])
    sizes: Counter[tuple[str, ...]] = Counter()
    for stack, size in stacks.items():
        sizes[(*dropwhile(callers.__contains__, stack[:-1]), stack[-1])] += size
    return sizes


def flame_graph_of_fields(fields: dict[str, int]) -> str:
    """Of what `heap_by_field` gave."""
    stacks = {tuple(path.replace("[]", ".[]").split(".")): size for path, size in fields.items()}
    return flame_graph("The retained heap, by field", stacks, fields)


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
