from hypothesis import given

from tests.t3.pipeline.transport.test_javascript import values
from workbench import json_bytes_by_field
from workbench.t3.pipeline.transport.javascript import encode


@given(values)
def test_the_fields_sum_to_the_whole(value):
    assert sum(json_bytes_by_field(value).values()) == len(encode(value))


def test_a_key_that_could_be_someones_words_is_not_named():
    sizes = json_bytes_by_field({"messages": [{"answers": {"Which password?": "x" * 99}}]})
    assert next(iter(sizes)) == "messages[].answers.*"
