"""The tokenizer cuts where SQLite does, and no input makes it slow or large."""

import sqlite3
import sys
import tracemalloc
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.sqlite.fingerprint import abbreviate, fingerprint
from workbench.sqlite.text import identifier, mentions, split_script, tokens, verb_of

FRAGMENTS = [
    *"' \" ` [ ] '' -- /* */ * / - ; , ( ) . ? : @ $ :: x X e E 0 1 a é | ! = < > \\ { ^".split(),
    *(" ", "\n", "\t", "\r", "\f", "\v", "\ufeff", "\u00a0", "x'", "ab", " AS ", "?2", "+"),
]
noise = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)
texts = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]), max_size=12) | noise


@pytest.fixture(scope="module")
def db():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


@settings(max_examples=1500)
@given(noise)
def test_sqlite_stumbles_on_the_tokens_that_we_cut(db, text):
    sql = f"SELECT {text}"
    ours = list(tokens(sql))
    try:
        db(sql)  # prepares it
    except sqlite3.ProgrammingError:  # more than one statement
        assert any(token.syntax == ";" for token in ours)
    except sqlite3.OperationalError as error:
        message = str(error)
        if message.startswith("unrecognized token"):
            first = next(token for token in ours if token.kind == "illegal")
            assert message == f'unrecognized token: "{first.text}"'
        elif message.endswith("syntax error"):
            assert message in {f'near "{token.text}": syntax error' for token in ours}
    else:
        assert "illegal" not in {token.kind for token in ours}


@given(texts, texts, st.sampled_from(['""', "``", "[]"]))
def test_a_name_and_a_string_mean_what_they_mean_to_sqlite(db, name, value, quotes):
    name = name.replace("]", "")
    inside = name if quotes == "[]" else name.replace(quotes[0], quotes)
    sql = "SELECT '{}' AS {}".format(value.replace("'", "''"), quotes[0] + inside + quotes[1])
    _, string, _, alias = tokens(sql)
    cursor = db.execute(sql)
    assert (string.name, alias.name) == (cursor.fetchone()[0], cursor.description[0][0])
    assert db.execute(f"SELECT {identifier(name)} FROM ({sql})").fetchone() == (value,) or (
        name.lower() in ("", "true", "false")
    )


SCRIPT_PARTS = ["CREATE ", "TEMP ", "TRIGGER ", "END", ";", " ", "'", '"', "[", "]", "--", "\n"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*SCRIPT_PARTS, "/*", "*/ ", "a ", "; END;"])).map("".join))
def test_a_script_is_split_where_sqlite_finds_a_statement_complete(script):
    *whole, rest = split_script(script)
    assert "".join(whole) + rest == script
    for piece in whole:
        ends = [at + 1 for at, letter in enumerate(piece) if letter == ";"]
        complete = [end for end in ends if sqlite3.complete_statement(piece[:end])]
        assert complete[-1:] == [len(piece)]
    assert not sqlite3.complete_statement(rest)


def test_only_a_whole_token_is_a_mention():
    sql = "/* check */ create table t (checkpoint, [a b], é)"
    found = [name for name in ("check", "CHECKPOINT", "A B", "É", "é") if mentions(sql, name)]
    assert (found, verb_of(sql)) == (["CHECKPOINT", "A B", "é"], "CREATE")


LARGE = {
    "columns": lambda n: f"SELECT {'c, ' * n} count(*) FROM t",
    "quoted columns": lambda n: "SELECT " + '"t"."c", "d", ' * n + "1 FROM t",
    "rows": lambda n: "INSERT INTO t VALUES " + "(1, 'a'), " * n + "(2, 'b')",
    "nesting": lambda n: "SELECT " + "(" * n + "1" + ", 1)" * n,
    "selects": lambda n: "SELECT " * n,
    "assignments": lambda n: "UPDATE t" + " SET a = 1," * n,
    "a trigger": lambda n: "CREATE TRIGGER r BEGIN " + "SELECT ';';" * n + "END;",
    "openers": lambda n: "$a(" * n + " x'" + "/*" * n,
}


def work_on(sql):
    """Lines of Python run, which unlike time are the same on every machine."""
    lines = 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        abbreviate(fingerprint(sql)), list(split_script(sql))
    finally:
        sys.settrace(earlier)
    return lines


@pytest.mark.parametrize("make", LARGE.values(), ids=LARGE)
def test_ten_times_the_text_is_ten_times_the_work(make):
    assert work_on(make(2000)) <= 11 * work_on(make(200))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        ("'", "aaaaaaaa''", "'"),
        ("x'", "0123456789", "'"),
        ("1 /*", "aaaaaaaaa*", "/"),
        ("'", "a" * 10, ""),
    ],
)
def test_a_literal_of_200_mb_is_copied_once_at_most(start, unit, end):
    sql = f"SELECT {start}{unit * 20_000_000}{end}"
    tracemalloc.start()
    try:
        assert abbreviate(fingerprint(sql)) == "SELECT ?"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * len(sql)
