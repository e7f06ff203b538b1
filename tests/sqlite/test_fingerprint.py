"""A fingerprint keeps what is known to be a name, and nothing else."""

import pytest

from workbench.sqlite.fingerprint import abbreviate, fingerprint, refused


@pytest.mark.parametrize(
    "sql",
    [
        "select a as [customer's name] from t where a='MARK'",
        "select a as `it's` from t where a = 'MARK' -- MARK",
        "select 1 /* MARK",
        "select 'MARK",
        "select x'4d41524b', 0x4d41524b, 4152.4e1, .4152, :MARK, $a(MARK)",
        'pragma rekey("MARK")',
        "PRAGMA main.key=MARK",
        "pragma key = [MARK]",
        "explain pragma hexkey(MARK)",
        "select 1; pragma key=MARK",
        'attach ":memory:" as x key "MARK"',
        "attach database MARK as x key `MARK`",
        "vacuum main into [MARK]",
        'create view v as select "MARK" from t',
        'create table t (a default MARK, b default "MARK", c check (c in ("MARK", "MARK2")))',
        'create table t (a as ("MARK"), b check (b <> "MARK"))',
        "create table t (a references u on delete set null default [MARK])",
        'create index i on t (a) where b = "MARK" or "MARK2" = b',
        "create trigger r after insert on t begin select raise(abort, MARK); end",
        'create trigger r after update of a, b on t begin select 1, "MARK"; end',
        "create virtual table v using csv(MARK, filename=/MARK/a.csv)",
        "create virtual table v using fts5(a, tokenize = MARK)",
        'select a from t where a is not distinct from "MARK" order by "MARK2"',
        'select replace(a, "MARK", "MARK2"), exists (select "MARK3") from t, f("MARK4")',
        'update t set a = "MARK", b = f(1, "MARK2") returning a, "MARK3"',
        'insert into t (a) values ("MARK") on conflict (a) do update set a = "MARK2"',
        'with c (a) as (select "MARK") select 1, "MARK2" from c',
    ],
)
def test_no_value_is_kept(sql):
    assert not any(mark in fingerprint(sql) for mark in ("MARK", "4152"))


@pytest.mark.parametrize(
    "sql",
    [
        'INSERT INTO "shop_tag" ("name", "rank") VALUES (?)',
        'UPDATE OR IGNORE "t" SET "a" = ?, "b" = ? WHERE "t"."id" = ?',
        'CREATE TABLE IF NOT EXISTS "t" ("a" text DEFAULT NULL, "b" REFERENCES "u" ("c"))',
        'CREATE UNIQUE INDEX "i" ON "t" ("a", "b")',
        'SELECT "t"."a" AS "b" FROM "t" INDEXED BY "i" JOIN "u" USING ("c") ORDER BY "b"',
        'PRAGMA table_info("t")',
        "PRAGMA journal_mode = WAL",
        "CREATE VIRTUAL TABLE words USING fts5(title, body)",
    ],
)
def test_names_are_kept(sql):
    assert fingerprint(sql) == sql


def test_text_in_double_quotes_is_shown_only_if_it_is_known_to_be_a_name():
    assert fingerprint('SELECT "a", "b" FROM "t"', names={"a"}) == 'SELECT "a", ? FROM "t"'


def test_lists_of_any_length_have_one_fingerprint():
    sql = "INSERT INTO t VALUES ( 1, -2.5, 'a' ),\n (\"x)\", ?, :a) ;"
    assert fingerprint(sql) == "INSERT INTO t VALUES (?)"


def test_what_sqlite_refused_shows_no_bare_word_that_could_be_a_value():
    assert refused("SELECT 1 FROM t WHERE t.a = MARK", "no such column: MARK") == (
        "SELECT ? FROM t WHERE t.a = ?"
    )
    assert refused("SELECT 'O'MARK FROM MARK'", "syntax error") == "SELECT … (not valid SQL)"
    assert refused("MARK", "syntax error") == "… (not valid SQL)"


@pytest.mark.parametrize(
    ("statement", "short"),
    [
        ('SELECT "t"."a", t.b FROM "t"', "SELECT a, b FROM t"),
        ("SELECT a, b, c, d AS e FROM t", "SELECT … FROM t"),
        (f"SELECT {'name, ' * 300}count(*) FROM t", "SELECT … FROM t"),
        ("INSERT INTO t (a) VALUES (?) ON CONFLICT DO NOTHING", "INSERT INTO t … ON CONFLICT"),
        ("UPDATE t SET a = ?, b = ?, c = ?, d = ? WHERE e", "UPDATE t SET … WHERE e"),
    ],
)
def test_long_lists_are_left_out(statement, short):
    assert abbreviate(statement) == short
