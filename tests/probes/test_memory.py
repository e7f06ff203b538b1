import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench import record_memory
from workbench.base.text import show
from workbench.probes import memory


def keep_small_strings():
    # Some 5 MB, since the process's other threads and the tracker itself can add a few kB.
    return [f"{number:060}" for number in range(40_000)]


def test_small_objects_are_retained_and_a_freed_buffer_only_peaks():
    pytest.importorskip("memray")
    with record_memory() as heap:
        bytearray(30_000_000)
        kept = keep_small_strings()
    assert len(kept) * 100 < heap.retained_bytes < len(kept) * 150
    assert heap.peak_bytes >= 30_000_000
    assert next(iter(heap.retained_by_site)) == "keep_small_strings (test_memory.py)"


def test_a_flame_graph_starts_at_the_block_and_ends_in_the_sites():
    pytest.importorskip("memray")
    with record_memory() as heap:
        kept = keep_small_strings(), bytearray(5_000_000)
        bytearray(90_000_000)
    own = "test_a_flame_graph_starts_at_the_block_and_ends_in_the_sites (test_memory.py)"
    assert heap.retained_by_stack[own,] == pytest.approx(len(kept[1]), rel=0.01)
    assert (own, "keep_small_strings (test_memory.py)") in heap.retained_by_stack
    assert 'title="keep_small_strings (test_memory.py), ' in heap.flame_graph()
    assert f"peak: {show(heap.peak_bytes, 'bytes')}" in heap.flame_graph(peak=True)


def test_without_sites_the_totals_are_the_same():
    pytest.importorskip("memray")
    heaps, kept = [], []
    for sites in (True, False):
        with record_memory(sites=sites) as heap:
            kept.append(keep_small_strings())
        heaps.append(heap)
    assert heaps[1].retained_bytes == pytest.approx(heaps[0].retained_bytes, rel=0.02)
    assert heaps[1].peak_bytes == pytest.approx(heaps[0].peak_bytes, rel=0.02)
    assert (heaps[1].retained_by_site, heaps[1].flame_graph()) == ({}, None)


def test_without_memray_heap_sizes_are_missing(monkeypatch):
    monkeypatch.setattr(memory, "find_spec", lambda _: None)
    with record_memory() as heap:
        keep_small_strings()
    assert heap.retained_bytes is heap.peak_bytes is None


@pytest.mark.parametrize("sites", [True, False])
def test_an_older_thread_moves_neither_the_sizes_nor_the_moment_of_the_peak(sites):
    pytest.importorskip("memray")
    go, kept = threading.Event(), []

    def spike():
        go.wait()
        bytearray(40_000_000)
        kept.append(bytearray(3_000_000))

    (other := threading.Thread(target=spike)).start()
    with record_memory(sites=sites) as heap:
        bytearray(5_000_000)
        go.set()
        other.join()
    assert heap.retained_bytes < 50_000 and 5_000_000 <= heap.peak_bytes < 5_050_000
    assert heap.other_threads_bytes >= 40_000_000


def test_the_blocks_own_threads_count_and_so_does_its_work_in_an_older_pool():
    pytest.importorskip("memray")
    submit, kept = ThreadPoolExecutor.submit, []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with record_memory() as heap:
            (own := threading.Thread(target=lambda: kept.append(bytearray(1_000_000)))).start()
            own.join()
            kept.append(pool.submit(bytearray, 2_000_000).result())
    assert 3_000_000 <= heap.retained_bytes < 3_050_000
    assert ThreadPoolExecutor.submit is submit
