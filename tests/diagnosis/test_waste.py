"""Waste that no single row shows. Each finding's advice is followed, and must remove it."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from workbench import diagnose, shrink
from workbench.diagnosis import segments
from workbench.diagnosis.rules import copies
from workbench.shrinking import copying
from workbench.shrinking.shrink import VerificationFailed
from workbench.sqlite.files import connect_read_only


def causes(path):
    return [finding.cause for finding in diagnose(path).findings]


def first(path, cause):
    finding = diagnose(path).findings[0]
    assert finding.cause == cause
    return finding


def mend(make, finding):
    assert finding.cause not in causes(make(";".join(finding.evidence["fix_sql"])))
    return make.path.stat().st_size


def prose(make, words):
    return " ".join(f"w{int(make.random.paretovariate(0.4)) % 5000}" for _ in range(words))


def searched(make, module):
    make("CREATE TABLE doc (id INTEGER PRIMARY KEY, body)")
    make(f"CREATE VIRTUAL TABLE 'a b' USING {module}")
    make(doc=[(n, prose(make, 300)) for n in range(1, 1501)])
    return make("INSERT INTO 'a b' (rowid, body) SELECT * FROM doc")


@pytest.mark.parametrize(
    "module",
    ["fts3(body)", "fts4(body, order=desc)", "fts5(body, prefix='2', tokenize='porter ascii')"],
)
def test_dead_words_are_found_and_merging_removes_them(make, module, tmp_path):
    assert "dead-segments" not in causes(searched(make, module))
    path = make("DELETE FROM 'a b' WHERE rowid % 10; DELETE FROM doc WHERE id % 10; VACUUM")
    finding, before = first(path, "dead-segments"), path.stat().st_size
    result = shrink(path, tmp_path / "new.sqlite")
    assert any("searches find the same rows" in each for each in result.verified)
    assert shrink(path, dry_run=True).after_bytes == result.after_bytes == mend(make, finding)
    assert finding.evidence["bytes"] == pytest.approx(before - result.after_bytes, rel=0.15)


def test_an_index_too_large_to_merge_is_judged_by_its_words_or_not_at_all(make, monkeypatch):
    monkeypatch.setattr(segments, "_ALWAYS_MERGED_BYTES", 0)
    monkeypatch.setattr(segments, "_MOST_MERGED_BYTES", 0)
    path = searched(make, "fts5(body)")
    assert any("Deleted words" in each for each in diagnose(path).unexamined)
    make("DELETE FROM 'a b' WHERE rowid % 100; DELETE FROM doc WHERE id % 100; VACUUM")
    assert first(path, "dead-segments").evidence["calculated"] == ["bytes"]


def test_an_index_that_was_not_told_of_deletions_is_rebuilt(make):
    searched(make, "fts5(body, content='doc', content_rowid='id')")
    finding = first(make("DELETE FROM doc WHERE id % 10; VACUUM"), "dead-segments")
    assert "1,350 more rows" in finding.summary and "shrink" not in finding.advice
    mend(make, finding)


def test_shrink_is_not_advised_for_an_index_whose_tokenizer_it_lacks(make, tmp_path):
    searched(make, "fts5(body, tokenize=ascii)")
    path = make("""DELETE FROM 'a b' WHERE rowid % 10; DELETE FROM doc; VACUUM;
        PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'ascii', 'own')""")
    assert "shrink" not in first(path, "dead-segments").advice
    assert "copied as it is" in shrink(path, tmp_path / "new.sqlite").notes[0]


@pytest.mark.parametrize(("vectors", "found"), [(100, ["empty-slots"]), (1000, [])])
def test_slots_that_a_vector_table_leaves_empty_are_found(make, vectors, found):
    schema = """CREATE TABLE v_chunks (size); CREATE TABLE v_rowids (id);
        CREATE TABLE v_vector_chunks00 (vectors); PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0,
            'CREATE VIRTUAL TABLE v USING vec0(embedding float[64])')"""
    chunks = {"v_chunks": [(1024,)] * 8, "v_vector_chunks00": [(bytes(1024 * 256),)] * 8}
    assert causes(make(schema, **chunks, v_rowids=zip(range(8 * vectors)))) == found


def test_a_merge_that_changes_what_searches_find_is_thrown_away(make, monkeypatch, tmp_path):
    def lose_a_row(path, indexes):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("INSERT INTO 'a b' ('a b', rowid, body) SELECT 'delete', * FROM doc LIMIT 1")

    searched(make, "fts5(body, content='', columnsize=0)")
    path = make("INSERT INTO 'a b' (rowid, body) VALUES (0, 'more')")
    monkeypatch.setattr(copying, "merge", lose_a_row)
    with pytest.raises(VerificationFailed, match="since searches of a b give other answers"):
        shrink(path, tmp_path / "new.sqlite")


def blobs(make, size, rows=1500):
    return [(n, make.random.randbytes(size)) for n in range(rows)]


def test_pages_that_deletions_thinned_are_packed_by_shrink(make, tmp_path):
    path = make("CREATE TABLE t (id INTEGER PRIMARY KEY, v)", t=blobs(make, 200, 12_000))
    assert causes(path) == []
    finding = first(make("DELETE FROM t WHERE id % 2"), "unused-space")
    saved = shrink(path, tmp_path / "new.sqlite").saved_bytes
    assert finding.evidence["bytes"] == pytest.approx(saved, rel=0.1)
    assert causes(tmp_path / "new.sqlite") == []


def test_large_rows_without_rowids_belong_in_an_ordinary_table(make):
    path = make("CREATE TABLE t (k TEXT PRIMARY KEY, v) WITHOUT ROWID", t=blobs(make, 1200))
    finding, before = first(path, "unused-space"), path.stat().st_size
    assert "WITHOUT ROWID" in finding.advice
    make("CREATE TABLE u (k TEXT PRIMARY KEY, v); INSERT INTO u SELECT * FROM t")
    make("DROP TABLE t; VACUUM")
    assert finding.evidence["bytes"] == pytest.approx(before - path.stat().st_size, rel=0.1)
    assert causes(path) == []


@pytest.mark.parametrize("shape", ["half pages", "long keys", "small tables"])
def test_a_page_size_that_does_not_fit_is_changed_even_in_wal_mode(make, shape):
    if shape == "small tables":
        tables = "".join(f"CREATE TABLE t{n} (a UNIQUE);" for n in range(20))
        path = make(f"PRAGMA page_size = 65536; {tables}", t0=[(1,)])
    elif shape == "long keys":
        path = make("CREATE TABLE t (id, v UNIQUE)", t=blobs(make, 1100))
    else:
        path = make("CREATE TABLE t (id, v)", t=blobs(make, 2100))
    finding, before = first(make("PRAGMA journal_mode = WAL"), "page-size"), path.stat().st_size
    assert finding.evidence["bytes"] == pytest.approx(before - mend(make, finding), rel=0.15)


@pytest.mark.parametrize(
    ("spell", "path"),
    [(json.dumps, None), (lambda v: " ".join(map(str, v)), None), (lambda v: {"data": v}, "data")],
)
def test_lists_of_numbers_in_text_are_found(make, spell, path):
    rows = [(spell([make.random.gauss(0, 1) for _ in range(256)]),) for _ in range(200)]
    finding = first(make("CREATE TABLE t (v)", t=rows), "numbers-as-text")
    stored = sum(len(v if type(v) is str else json.dumps(v).replace(" ", "")) for (v,) in rows)
    assert finding.evidence.get("path") == path
    assert finding.evidence["bytes"] == pytest.approx(stored - 200 * 256 * 4, rel=0.08)


@pytest.mark.parametrize(("type", "found"), [("TEXT", ["numbers-as-text"]), ("NUMERIC", [])])
def test_single_numbers_in_text_columns_are_found(make, type, found):
    rows = [
        (str(17 * 10**11 + n), *(repr(make.random.random()) for _ in "ab")) for n in range(20_000)
    ]
    assert causes(make(f"CREATE TABLE t (at {type}, x {type}, y {type})", t=rows)) == found


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("copied", [0, 0.5, 1])
def test_values_that_another_table_has_inside_json_are_found(make, monkeypatch, copied, is_sampled):
    if is_sampled:
        monkeypatch.setattr(copies, "_SEARCHED_ROWS", 400)
    texts = [make.text(600) for _ in range(2000)]
    events = [({"body": t if make.random.random() < copied else make.text(600)},) for t in texts]
    make.random.shuffle(events)
    path = make(
        "CREATE TABLE post (body); CREATE TABLE event (data)", post=zip(texts), event=events
    )
    found = [(each.cause, each.evidence["bytes"]) for each in diagnose(path).findings]
    assert found == [("copied-values", pytest.approx(copied * 1.2e6, rel=0.25))] * bool(copied)


def test_a_table_that_was_copied_whole_is_found(make):
    make("CREATE TABLE t (a, b, c)", t=[(n, make.text(20), make.text(20)) for n in range(15_000)])
    finding = first(make("CREATE TABLE t_old AS SELECT * FROM t"), "copied-values")
    assert set(finding.evidence["tables"]) == {"t", "t_old"}


@pytest.mark.parametrize(("giants", "found"), [(1, []), (20, ["bulky-field"])])
def test_a_cache_may_have_uneven_rows_but_no_crowd_of_giants(make, giants, found):
    sizes = [min(int(make.random.lognormvariate(8, 1.5)), 90_000) + 1 for _ in range(400)]
    sizes += [900_000] * giants
    rows = [(make.text(12), make.random.randbytes(size)) for size in sizes]
    assert causes(make("CREATE TABLE files (path TEXT UNIQUE, data)", files=rows)) == found


def test_the_part_of_a_subtree_that_has_most_of_it_is_named(make):
    def doc(size):
        return {"state": {"output": make.text(7 * size), "input": make.text(3 * size)}}

    path = make("CREATE TABLE t (doc)", t=[(doc(10 if n % 50 else 9000),) for n in range(1000)])
    assert first(path, "bulky-field").evidence["path"] == "state.output"


CHAIN = """CREATE TABLE session (id INTEGER PRIMARY KEY);
    CREATE TABLE message (id INTEGER PRIMARY KEY, session_id);"""


def test_orphans_are_followed_up_to_the_rows_that_pin_them(make):
    parts = [(n % 40 + 1, make.text(800)) for n in range(2000)]
    owners = {"session": [(1,), (2,)], "message": [(n, 1 + (n > 10)) for n in range(1, 41)]}
    assert causes(make(f"{CHAIN} CREATE TABLE part (message_id, body)", **owners, part=parts)) == []
    evidence = first(make("DELETE FROM session WHERE id = 2"), "orphaned-rows").evidence
    where = [evidence[key] for key in ("table", "pinned_by", "parent", "rows")]
    assert where == ["part", "message", "session", 1500] and evidence["rowids"][0] == 11


def test_shared_content_is_followed_to_the_orphans_that_use_it(make):
    schema = f"""{CHAIN} CREATE TABLE content (hash TEXT PRIMARY KEY, body);
        ALTER TABLE message ADD COLUMN body REFERENCES content"""
    contents = [(f"h{n}", make.text(8000)) for n in range(200)]
    messages = [(n + 1, 1 + (n >= 50), f"h{n % 200}") for n in range(250)]
    assert causes(make(schema, session=[(1,), (2,)], message=messages, content=contents)) == []
    evidence = first(make("DELETE FROM session WHERE id = 2"), "orphaned-rows").evidence
    assert [evidence[key] for key in ("table", "pinned_by", "rows")] == ["content", "message", 150]
    evidence = first(make("DELETE FROM message WHERE session_id = 2"), "orphaned-rows").evidence
    assert evidence["rows"] == 150 and "pinned_by" not in evidence


INSERT = "INSERT INTO t VALUES (5)"
WRITER = """import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE t (v)")
db.execute("INSERT INTO t VALUES (1), (2)")
if sys.argv[2] == "from the start":
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
reader = sqlite3.connect(sys.argv[1]).execute("SELECT * FROM t")
for n in range(1200):
    db.execute("REPLACE INTO t (rowid, v) VALUES (1, randomblob(8000))")
if sys.argv[2] == "released":
    reader.close()
    db.executescript("INSERT INTO t VALUES (3); INSERT INTO t VALUES (4)")
print(flush=True)
sys.stdin.read()
os._exit(0)"""


@contextmanager
def writing(path, how):
    command = [sys.executable, "-c", WRITER, path, how]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not show who holds a lock")
@pytest.mark.parametrize("how", ["held", "from the start"])
def test_the_process_that_pins_a_wal_is_named_only_while_it_does(make, how):
    with writing(make.path, how) as process:
        evidence = first(make.path, "large-wal").evidence
        assert (evidence["wal_state"], evidence["process_id"]) == ("pinned", process.pid)
        assert "fix_sql" not in evidence
        assert "process" not in diagnose(make.path, anonymous=True).findings[0].evidence
    before = {each: each.read_bytes() for each in make.path.parent.iterdir()}
    finding = first(make.path, "large-wal")
    assert finding.evidence["wal_state"] == "unmerged" and "No reader holds" in finding.summary
    assert ("A reader pinned it earlier:" in finding.summary) == (how == "held")
    assert {each: each.read_bytes() for each in make.path.parent.iterdir()} == before
    mend(make, finding)


def test_a_wal_that_only_stayed_large_blames_no_reader(make):
    with writing(make.path, "released"):
        finding = first(make.path, "large-wal")
        assert finding.evidence["wal_state"] == "merged" and "reader" not in finding.summary
        mend(make, finding)


def test_advice_says_that_shrink_refuses_a_damaged_file(make):
    make(
        "CREATE TABLE kept (id, v); CREATE TABLE t (id, v)", kept=blobs(make, 9), t=blobs(make, 900)
    )
    path = make("DELETE FROM t")
    assert "Recover" not in first(path, "free-pages").advice
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 100)
    damage, free = diagnose(path).findings
    assert damage.cause == "damaged-pages" and "Recover the file first" in free.advice


def test_a_program_can_start_while_the_wal_that_it_left_is_being_read(make):
    with writing(make.path, "held"):
        pass
    add = f"import sqlite3; sqlite3.connect({str(make.path)!r}).executescript({INSERT!r})"
    with closing(connect_read_only(make.path)) as db:
        assert db.execute("SELECT count(*) FROM t").fetchall() == [(2,)]
        subprocess.run([sys.executable, "-c", add], check=True)
        assert db.execute("SELECT count(*) FROM t").fetchall() == [(3,)]
