import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.t3.pipeline.transport.javascript import MAX_DEPTH, encode, parse, stringify

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (1.0, "1"),
        (-0.0, "0"),
        (0.000001, "0.000001"),
        (1e-7, "1e-7"),
        (1.5e20, "150000000000000000000"),
        (1e21, "1e+21"),
        (2**53 + 1, "9007199254740992"),
        (float("inf"), "null"),
    ],
)
def test_numbers_print_as_in_javascript(number, text):
    assert stringify(number) == text


def test_only_controls_and_unpaired_surrogates_are_escaped():
    assert stringify("é\u2028\x7f\n\x01\ud83d") == '"é\u2028\x7f\\n\\u0001\\ud83d"'


def test_long_text_is_escaped_as_short_text_is():
    every_ascii = "".join(map(chr, range(128)))
    for text in (every_ascii, every_ascii + "é\ud83d"):
        assert stringify(text * 9) == '"' + stringify(text)[1:-1] * 9 + '"'


def test_adjacent_halves_of_an_emoji_join():
    assert encode("\ud83d" + "\ude00") == '"😀"'.encode()


def test_integer_keys_come_first_in_ascending_order():
    assert stringify({"b": 0, "10": 0, "02": 0, "9": 0}) == '{"9":0,"10":0,"b":0,"02":0}'


@given(values)
def test_parsing_undoes_printing(value):
    assert parse(stringify(value)) == value


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_survives_printing(number):
    assert float(json.loads(stringify(number))) == number


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_deep_nesting_is_refused(depth):
    assert parse("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    with pytest.raises(ValueError, match="nested more than 200"):
        parse("[" * depth + "]" * depth)


def test_an_error_gives_the_place_and_not_the_text():
    with pytest.raises(ValueError, match="character 10") as raised:
        parse('{"text": "secret')
    assert "secret" not in str(raised.value)
