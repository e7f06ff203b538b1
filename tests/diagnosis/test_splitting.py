"""A value's bytes are shared out exactly, whether it is parsed whole or a window at a time."""

import json
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.diagnosis.content import json_paths
from workbench.diagnosis.content.json_paths import Paths, Repeats, Split, is_escaped

leaves = st.none() | st.booleans() | st.integers() | st.text(max_size=90) | st.just(-1.5e-07)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=20) | st.dictionaries(st.sampled_from("abc1"), inner),
    max_leaves=60,
)


def new_split(raw):
    return Split(Paths(), Repeats(), 1, is_escaped=is_escaped(raw), structures=True)


def by_path(split):
    return {path: size for path, size in split.paths.folded(split.parts).items() if size}


def in_windows(raw):
    with patch.multiple(json_paths, WINDOW_BYTES=48, _TAIL=16):
        json_paths.split_huge(raw, split := new_split(raw))
    return by_path(split)


@given(values, st.booleans())
def test_the_parts_add_up_and_windows_give_the_same(value, escaped):
    raw = json.dumps([value], separators=(",", ":"), ensure_ascii=escaped).encode()
    if escaped == is_escaped(raw) or b"\\u" not in raw:
        (whole := new_split(raw)).add(json.loads(raw.decode("latin-1")), whole.paths.root)
        assert sum(whole.parts.values()) == len(raw)
        assert in_windows(raw) == by_path(whole)


@given(values, st.data())
def test_windows_refuse_what_the_standard_parser_does(value, data):
    raw = bytearray(
        json.dumps([value, value], indent=data.draw(st.sampled_from([None, 1]))).encode()
    )
    at = data.draw(st.integers(0, len(raw) - 1))
    raw[at : at + 1] = data.draw(st.sampled_from([b"", b",", b"]", b"}", b'"', b":", b"\\", b",]"]))
    try:
        json.loads(raw)
    except ValueError:
        with pytest.raises(ValueError, match="not JSON"):
            in_windows(bytes(raw))
    else:
        assert in_windows(bytes(raw))


@pytest.mark.slow
def test_a_long_array_is_never_held_parsed_and_later_fields_survive():
    raw = json.dumps({"points": [0.125] * 700_000, "kind": "plot"}).encode()
    tracemalloc.start()
    value = json_paths.split_huge(raw, split := new_split(raw))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert value["kind"] == "plot" and peak < 2 * len(raw)
    assert by_path(split)["points", "[]"] == 700_000 * len("0.125")
