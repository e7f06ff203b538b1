from typing import Annotated, NotRequired, TypedDict

import pytest

from workbench.t3.pipeline.transport.shapes import (
    Default,
    ShapeError,
    Trimmed,
    decoder,
    unknown_fields,
)


class File(TypedDict):
    lines: int


class Change(TypedDict):
    title: Trimmed
    mode: Annotated[str, Default("auto")]
    branch: str | None
    files: NotRequired[list[File]]


def test_decoding_trims_fills_orders_and_keeps_unknown_keys():
    decoded = decoder(Change)({"new": 1, "title": "\ufeff a "})
    assert list(decoded.items()) == [("title", "a"), ("mode", "auto"), ("branch", None), ("new", 1)]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({}, "title is missing"),
        ({"title": 1}, "title must be a string"),
        ({"title": "", "files": [{"lines": 1.5}]}, "files.lines must be an integer"),
        ([], "the value must be an object"),
    ],
)
def test_a_bad_value_is_named_by_its_path(value, message):
    with pytest.raises(ShapeError, match=message):
        decoder(Change)(value)


def test_unknown_keys_are_found_inside_declared_ones():
    value = {"title": "", "x": {"y": 1}, "files": [{"lines": 1, "z": 2}]}
    assert list(unknown_fields(Change, value)) == ["x", "files.z"]
