import pytest

from workbench import record_memory
from workbench.probes import memory


def keep_small_strings():
    return [f"{number:060}" for number in range(2000)]


def test_small_objects_are_retained_and_a_freed_buffer_only_peaks():
    pytest.importorskip("memray")
    with record_memory() as heap:
        bytearray(3_000_000)
        kept = keep_small_strings()
    assert len(kept) * 100 < heap.retained_bytes < len(kept) * 150
    assert heap.peak_bytes >= 3_000_000
    assert next(iter(heap.retained_by_site)) == "keep_small_strings (test_memory.py)"


def test_without_memray_heap_sizes_are_missing(monkeypatch):
    monkeypatch.setattr(memory, "find_spec", lambda _: None)
    with record_memory() as heap:
        keep_small_strings()
    assert heap.retained_bytes is heap.peak_bytes is None
