import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.t3.pipeline.transport.javascript import encode, stringify
from workbench.t3.pipeline.transport.packing import Packer, Unpacker

# Few pieces, so that values repeat, extend each other and split surrogate pairs.
pieces = st.sampled_from(["a", "a-long-prefix", "z" * 120, "\ud83d", "\ude00", "😀", "rows"])
texts = st.lists(pieces, max_size=4).map("".join)
leaves = st.none() | st.booleans() | st.integers(-2, 2**54) | st.sampled_from([1.0, 0.5]) | texts
keys = st.sampled_from(["id", "text", "7", "rows", "packed"])
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


def sent(chunks):
    packer = Packer()
    return [stringify(packer.pack(chunk)) for chunk in chunks]


def received(texts):
    unpacker = Unpacker()
    return [unpacker.unpack(json.loads(text)) for text in texts]


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.lists(values, max_size=5), max_size=4))
def test_a_stream_unpacks_to_the_json_that_would_have_been_sent(chunks):
    assert stringify(received(sent(chunks))) == stringify(chunks)


def test_both_ends_forget_shapes_and_strings_alike():
    chunk = [{f"key-{n % 1500}": f"value-{n % 1200}", "inner": [{"n": n}]} for n in range(4000)]
    assert received(sent([chunk])) == [chunk]


def test_two_texts_that_grow_by_turns_each_travel_once():
    chunks = [[{"text": letter * 500 * size}] for size in range(1, 41) for letter in "ab"]
    assert received(texts := sent(chunks)) == chunks
    assert sum(map(len, texts)) < 1.1 * 2 * 500 * 40 < len(encode(chunks)) / 15


def test_ids_that_differ_in_the_middle_send_only_what_differs():
    chunk = [{"id": f"provider:{n}:activity-append:{n}", "kind": "tool"} for n in range(3)]
    assert received(texts := sent([chunk])) == [chunk]
    assert json.loads(texts[0])["packed"][2] == [0, [9, "2", 17, "2"]]
