"""Each general rule finds its fault, and is silent on a healthy file of the same shape."""

import json
import pickle
from base64 import b64encode

import pytest

from workbench import diagnose
from workbench.diagnosis.rules.indexes import has_trigrams

NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, kind TEXT, doc)"


def causes(path):
    return [finding.cause for finding in diagnose(path).findings]


def worst(path):
    finding = diagnose(path).findings[0]
    return finding.cause, *map(finding.evidence.get, ("table", "column", "path"))


def notes(make, count=1500):
    return [(n, "note", {"body": make.text(900), "tags": ["a"]}) for n in range(count)]


def test_a_large_table_is_no_finding_but_is_shown_with_its_reason(make):
    found = diagnose(make(NOTES, notes=notes(make)))
    assert found.findings == [] and "`workbench record" in found.unexamined[-1]
    assert "% is doc" in found.tables["storage"].rows[0]["why"]
    assert found.tables["fields"].rows[0]["field"] == "notes.doc body"


def test_nor_is_a_store_of_pictures(make):
    found = diagnose(
        make(NOTES, notes=[(n, "png", make.random.randbytes(90_000)) for n in range(30)])
    )
    assert found.findings == [] and "not JSON text: notes.doc" in found.unexamined[0]


@pytest.mark.parametrize("stored", [str, str.encode], ids=["text", "blob"])
@pytest.mark.parametrize("key", ["src/{}.py", "{}", "user{}"])
def test_a_subtree_of_small_leaves_is_named_above_its_data_like_keys(make, stored, key):
    def lint():
        found = {key.format(n): [{"line": n, "why": make.text(40)}] for n in range(900)}
        return stored(json.dumps({"run": {"ok": True, "lint": found}}))

    path = make(NOTES, notes=[*notes(make, 500), *((-n, "build", lint()) for n in range(1, 31))])
    (finding,) = diagnose(path).findings
    assert worst(path) == ("bulky-field", "notes", "doc", "run.lint")
    assert (finding.evidence["rows"], finding.evidence["groups"][0]["value"]) == (30, "build")
    assert set(diagnose(path).to_frame().path) >= {"run.lint.*[].why"}


def test_one_settings_key_is_named_in_a_table_without_rowids(make):
    rows = [(f"editor.option{n}", make.text(300)) for n in range(200)]
    rows.append(("panel/history.cache", {"entries": [make.text(500) for _ in range(3000)]}))
    path = make("CREATE TABLE item (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID", item=rows)
    assert worst(path) == ("bulky-field", "item", "value", "entries")
    assert "key = panel/history.cache" in diagnose(path, show_values=True).findings[0].summary


def test_keys_are_grouped_by_their_prefix(make):
    rows = [(f"draft:{make.text(16)}", make.text(300)) for _ in range(1000)]
    rows += [(f"undo:{make.text(16)}", make.text(5000)) for _ in range(300)]
    (finding,) = diagnose(make("CREATE TABLE kv (key TEXT UNIQUE, value)", kv=rows)).findings
    assert (finding.cause, finding.evidence["value"]) == ("dominant-value", "undo:*")


@pytest.mark.parametrize(("share", "expected"), [(0.7, ["dominant-value"]), (0, [])])
def test_one_chatty_source_among_many_is_named_from_its_lookup_table(make, share, expected):
    pick = make.random
    rows = [
        (9 if pick.random() < share else pick.randrange(1, 60), make.text(90))
        for _ in range(12_000)
    ]
    found = diagnose(
        make(
            """CREATE TABLE meta (meta_id INTEGER PRIMARY KEY, entity_id TEXT);
            CREATE TABLE readings (meta_id REFERENCES meta, reading)""",
            meta=[(n, f"sensor.probe_{n}") for n in range(1, 60)],
            readings=rows,
        ),
        show_values=True,
    )
    assert [finding.cause for finding in found.findings] == expected
    assert all(f.evidence["value"] == "9 (sensor.probe_9)" for f in found.findings)


def test_verbose_logging_is_a_finding_and_ordinary_logging_is_not(make):
    rows = [("INFO" if n % 5 else "WARN", make.text(300)) for n in range(4000)]
    assert causes(make("CREATE TABLE log (level, line)", log=rows)) == []
    assert worst(make("UPDATE log SET level = 'DEBUG' WHERE level = 'INFO'"))[:3] == (
        "dominant-value",
        "log",
        "level",
    )


@pytest.mark.parametrize("form", ["same text", "growing text", "growing list", "pickled list"])
def test_content_that_is_stored_again_is_found(make, form):
    def snapshots():
        history = []
        for step in range(25):
            history.append({"role": "user", "said": make.text(150)})
            yield {
                "same text": history[0]["said"] * 14,
                "growing text": "".join(each["said"] for each in history),
                "growing list": {"step": step, "state": {"messages": list(history)}},
                "pickled list": pickle.dumps([make.text(20), history], 5),
            }[form]

    path = make(NOTES, notes=[(None, "state", each) for _ in range(25) for each in snapshots()])
    inside = "state.messages" if form == "growing list" else None
    assert worst(path) == ("repeated-content", "notes", "doc", inside)


@pytest.mark.parametrize(
    ("columns", "expected"), [("id, hash, attrs", ["keys-defeat-sharing"]), ("id, n, attrs", [])]
)
def test_a_changing_key_is_found_in_a_table_meant_for_sharing(make, columns, expected):
    kinds = [{"unit": make.text(60), "icon": make.text(90)} for _ in range(20)]
    rows = [(n, n * 7919, kinds[n % 20] | {"link": {"last_seen": n, "ok": 1}}) for n in range(6000)]
    found = diagnose(make(f"CREATE TABLE attributes ({columns})", attributes=rows)).findings
    assert [each.cause for each in found] == expected
    assert all(each.evidence["path"] == "link.last_seen" for each in found)


def test_text_indexes_that_outweigh_their_data_are_named_by_their_virtual_table(make):
    schema = "CREATE TABLE mail (body); CREATE VIRTUAL TABLE words USING fts5(body, content=mail)"
    vocabulary = [make.text(8) for _ in range(300)]
    rows = [[" ".join(make.random.choices(vocabulary, k=100))] for _ in range(700)]
    make(schema, mail=rows)
    assert causes(make("INSERT INTO words (words) VALUES ('rebuild')")) == []
    path = make("""CREATE VIRTUAL TABLE grams USING fts5(body, tokenize = trigram);
        INSERT INTO grams SELECT * FROM mail""")
    assert worst(path)[:2] == ("shadow-tables", "grams")
    assert causes(make("DROP TABLE words; DROP TABLE mail; VACUUM")) == []


@pytest.mark.parametrize(
    ("second", "is_redundant"),
    [
        ("INDEX second ON t (a)", True),
        ("INDEX second ON t (a DESC)", True),
        ("INDEX second ON t (a, b)", True),
        ("UNIQUE INDEX second ON t (a)", False),
        ("INDEX second ON t (a COLLATE NOCASE)", False),
        ("INDEX second ON t (a, b DESC)", False),
        ("INDEX second ON t (a) WHERE b > ''", False),
        ("INDEX second ON t (lower(a))", False),
        ("INDEX second ON t (b)", False),
    ],
)
def test_an_index_is_redundant_only_if_another_does_all_its_work(make, second, is_redundant):
    rows = [(make.text(200), make.text(200)) for _ in range(2500)]
    path = make(f"CREATE TABLE t (a, b); CREATE INDEX first ON t (a, b); CREATE {second}", t=rows)
    assert ("redundant-index" in causes(path)) == is_redundant


def test_an_index_that_a_view_names_is_not_redundant(make):
    rows = [(make.text(200), make.text(200)) for _ in range(2500)]
    schema = """CREATE TABLE t (a, b); CREATE INDEX wide ON t (a, b); CREATE INDEX narrow ON t (a);
        CREATE VIEW v AS SELECT a FROM t INDEXED BY [Narrow]"""
    assert "redundant-index" not in causes(make(schema, t=rows))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("a, tokenize=trigram", True),
        ("a, TOKENIZE = 'trigram case_sensitive 1'", True),
        ("trigram /* tokenize = trigram */, tokenize = porter", False),
    ],
)
def test_trigrams_are_told_by_the_tokenizer_and_not_by_a_name(arguments, expected):
    sql = f"CREATE VIRTUAL TABLE trigrams USING fts5({arguments})"
    assert has_trigrams(sql) == expected


def test_indexes_that_dwarf_their_table_are_a_finding(make):
    indexes = (
        f"CREATE INDEX i{n} ON t ({c})"
        for n, c in enumerate(["a,b", "b,a", "c,a,b", "a,c,b", "b,c,a"])
    )
    rows = [(make.text(60), make.text(60), n) for n in range(4000)]
    assert causes(make(";".join(["CREATE TABLE t (a, b, c)", *indexes]), t=rows)) == [
        "oversized-indexes"
    ]


@pytest.mark.parametrize(
    ("key", "first", "expected"),
    [
        ("id INTEGER PRIMARY KEY AUTOINCREMENT", 4_000_000, ["churn"]),
        ("id INTEGER PRIMARY KEY AUTOINCREMENT", 5000, []),
        ("id INTEGER PRIMARY KEY AUTOINCREMENT", 1_780_000_000_000, []),
        ("id INTEGER PRIMARY KEY", 4_000_000, []),
    ],
)
def test_a_counter_far_ahead_of_the_rows_is_churn(make, key, first, expected):
    rows = [(first + n, "x") for n in range(1000)]
    assert causes(make(f"CREATE TABLE jobs ({key}, note)", jobs=rows)) == expected


@pytest.mark.parametrize(
    ("column", "ended", "live", "expected"),
    [
        ("status", "revoked", "active", ["dead-rows"]),
        ("deleted_at", "2026-01-01", None, ["dead-rows"]),
        ("isDeleted", 1, 0, ["dead-rows"]),
        ("expires_at", 1_700_000_000, 1_900_000_000, ["dead-rows"]),
        ("expires_at", 1_700_000, 1_900_000, []),
        ("status", "completed", "running", []),
    ],
)
def test_a_small_table_of_dead_rows_is_found(make, column, ended, live, expected):
    rows = [(1_780_000_000, ended if n % 50 else live) for n in range(1000)]
    found = diagnose(make(f"CREATE TABLE grants (created_at, {column})", grants=rows)).findings
    assert [each.cause for each in found] == expected
    assert all((each.evidence["column"], each.evidence["rows"]) == (column, 980) for each in found)


@pytest.mark.parametrize("link", ["owner REFERENCES chats", "chat_id"])
def test_rows_whose_parent_is_gone_or_dead_are_found(make, link):
    path = make(
        f"CREATE TABLE chats (id INTEGER PRIMARY KEY, deleted); CREATE TABLE lines ({link}, said)",
        chats=[(n, 0) for n in range(1, 41)],
        lines=[(1 + n % 40, make.text(500)) for n in range(2400)],
    )
    assert causes(path) == []
    assert causes(make("UPDATE chats SET deleted = id > 10")) == ["dead-rows"]
    (finding,) = diagnose(make("DELETE FROM chats WHERE deleted")).findings
    assert (finding.cause, finding.evidence["rows"]) == ("orphaned-rows", 1800)
    assert finding.evidence["parent"] == "chats"


def test_a_name_that_only_looks_like_a_link_orphans_nothing(make):
    schema = "CREATE TABLE users (id INTEGER PRIMARY KEY); CREATE TABLE posts (user_id, said)"
    assert (
        causes(make(schema, users=[[1]], posts=[("x", make.text(500)) for _ in range(2000)])) == []
    )


def test_severity_rises_by_degrees_and_the_advice_names_shrink(make):
    make(NOTES, notes=notes(make, 4000))
    weights = []
    for kept in (3700, 3300, 3000, 2000, 200):
        found = diagnose(make(f"DELETE FROM notes WHERE id >= {kept}")).findings
        weights.append(found[0].weight if found else 0)
    assert weights[0] == 0 < weights[1] < 0.15 and weights == sorted(set(weights))
    assert (found[0].cause, found[0].severity) == ("free-pages", "high")
    assert "workbench shrink" in found[0].advice


@pytest.mark.parametrize(
    ("table", "column", "old", "live", "is_dead"),
    [
        ("app_jobs", "state", "completed", "waiting", True),
        ("outbox", "processed_at", "2024-01-01", None, True),
        ("orders", "state", "completed", "waiting", False),
        ("cache", "expires_at", 1_600_000_000, 4_000_000_000, True),
        ("cache", "expires_at", 1_600_000_000_000.5, 4_000_000_000_000.5, True),
        ("session", "expire_date", "2020-01-01 10:00:00", "2099-01-01 10:00:00", True),
        ("old_copy", "expire_date", "2020-01-01 10:00:00", "2020-02-01 10:00:00", False),
        ("bookmark", "deleted_at", "0001-01-01 00:00:00+00:00", "2024-01-01", False),
        ("bookmark", "deleted_at", -1, 1_600_000_000, False),
    ],
)
def test_what_counts_as_a_dead_row(make, table, column, old, live, is_dead):
    rows = [(old if n < 950 else live, make.text(40)) for n in range(1000)]
    path = make(f"CREATE TABLE {table} ({column}, body)", **{table: rows})
    assert causes(path) == (["dead-rows"] if is_dead else [])


def test_a_column_that_is_named_after_a_table_points_to_it(make):
    schema = "CREATE TABLE ZCHAT (Z_PK INTEGER PRIMARY KEY); CREATE TABLE ZMESSAGE (ZCHAT, ZTEXT)"
    messages = [(1 + n % 10, make.text(40)) for n in range(1000)]
    path = make(schema, ZCHAT=[(1,), (2,)], ZMESSAGE=messages)
    assert worst(path) == ("orphaned-rows", "ZMESSAGE", "ZCHAT", None)


def test_random_ids_and_equal_vectors_are_no_finding(make):
    ids = [(f"cs_{b64encode(make.random.randbytes(18)).decode()}",) for _ in range(30_000)]
    vectors = [(make.random.randbytes(4 * 3072),) for _ in range(100)]
    schema = "CREATE TABLE payment (remote_id); CREATE TABLE chunk (embedding)"
    assert causes(make(schema, payment=ids, chunk=vectors)) == []


def test_a_number_or_a_personal_word_that_groups_rows_is_not_shown(make):
    rows = [(f"555-010{n % 3}", ("asthma", "gout")[n % 2], make.text(40)) for n in range(300)]
    shown = diagnose(make("CREATE TABLE visit (contact, diagnosis, body)", visit=rows)).to_json()
    assert "contact = value-" in shown and "555-" not in shown and "asthma" not in shown
