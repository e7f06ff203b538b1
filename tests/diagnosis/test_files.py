"""Reading any file: exact totals, samples, privacy, damage and reports."""

import gzip
import json
import os
import sqlite3
from contextlib import closing

import pytest

from tests.sqlite.test_files import COMMITTED, STATES, contents, in_another_process
from workbench import Results, diagnose
from workbench.diagnosis import storage
from workbench.diagnosis.reader import Reader
from workbench.diagnosis.storage import Quota

MARK = "zqmark"


def mixed(make, schema="CREATE TABLE t (id INTEGER PRIMARY KEY, kind, doc)"):
    def row(n):
        doc = {"big": make.text(3000)} if n % 10 == 0 else {"small": {"x": make.text(100)}}
        return n * 37 - 5000, "ab"[n % 10 == 0], doc

    return make(schema, t=map(row, range(4000)))


@pytest.mark.parametrize("options", ["", "WITHOUT ROWID"])
@pytest.mark.parametrize("key", ["id INTEGER", "id TEXT"])
def test_totals_are_exact_and_a_sample_is_close_and_labelled(make, monkeypatch, key, options):
    path = mixed(make, f"CREATE TABLE t ({key} PRIMARY KEY, kind, doc) {options}")
    with closing(sqlite3.connect(path)) as db:
        (size,) = db.execute("SELECT sum(length(kind || doc)) FROM t").fetchone()
    exact = diagnose(path)
    size += next(row["bytes"] for row in exact.tables["columns"].rows if row["column"] == "id")
    monkeypatch.setattr(storage, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(storage, "_SHARED", Quota(600, 1e9))
    sampled = diagnose(path)
    for found in (exact, sampled):
        assert (found.totals["rows"], found.totals["content_bytes"]) == (4000, size)
        assert found.to_frame().bytes.sum() == size
    fields = [{r["field"]: r["bytes"] for r in f.tables["fields"].rows} for f in (exact, sampled)]
    assert fields[1]["t.doc big"] == pytest.approx(fields[0]["t.doc big"], rel=0.1)
    assert "Estimated" in sampled.tables["fields"].note and not exact.tables["fields"].note
    assert "outside the sample" in sampled.unexamined[0]
    assert diagnose(path, full=True).tables == exact.tables


@pytest.mark.parametrize("declared", ["", "INTEGER", "REAL", "TEXT", "NUMERIC"])
def test_values_weigh_what_sqlite_stores(make, declared):
    edges = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
    values = [*edges, *map(float, edges), 0.1, 1e300, None, "é", "12", b"\0\1"]
    schema = f"CREATE TABLE t (v {declared}, twice AS (v || '') STORED, unstored AS (v))"
    with closing(sqlite3.connect(path := make(schema, t=[[each] for each in values]))) as db:
        try:
            (payload,) = db.execute("SELECT sum(payload) FROM dbstat WHERE name = 't'").fetchone()
        except sqlite3.OperationalError:
            pytest.skip("this SQLite lacks dbstat")
    headers = 3 * len(values)  # a byte for its own length, and one for each value's type
    assert diagnose(path).totals["content_bytes"] == payload - headers


def test_a_table_of_numbers_is_no_larger_than_its_pages(make):
    rows = [(2**60 + n, n / 7, 1_780_000_000_000 + n, n % 2) for n in range(3000)]
    found = diagnose(make("CREATE TABLE t (id INTEGER PRIMARY KEY, x, at, flag)", t=rows))
    assert found.totals["content_bytes"] == 3000 * (9 + 8 + 6) < found.totals["file_bytes"]


def test_rows_that_weigh_nothing_can_be_grouped(make):
    found = diagnose(make("CREATE TABLE t (user_id)", t=[[n % 2] for n in range(99)]))
    assert (found.totals["rows"], found.totals["content_bytes"]) == (99, 0)


@pytest.mark.parametrize("options", ["", "WITHOUT ROWID"])
def test_the_widest_table_is_weighed_and_its_culprit_found(make, options):
    columns = ", ".join(f"c{n}" for n in range(1, 2000))
    rows = [(n, *["a"] * 1998, make.text(400_000 if n < 5 else 10)) for n in range(2, 42)]
    found = diagnose(make(f"CREATE TABLE t (id PRIMARY KEY, {columns}) {options}", t=rows))
    assert found.totals["content_bytes"] == 40 * 1999 + 3 * 400_000 + 37 * 10
    assert found.findings[0].evidence["column"] == "c1999"


@pytest.mark.parametrize("state", STATES)
def test_what_a_crash_left_is_diagnosed_as_committed(tmp_path, state):
    in_another_process(path := tmp_path / "a.db", STATES[state])
    before, found = contents(tmp_path), diagnose(path)
    assert (found.totals["rows"], found.totals["content_bytes"]) == COMMITTED
    assert found.totals["wal_bytes"] == len(before.get("a.db-wal", ""))
    assert (found.findings, contents(tmp_path)) == ([], before)


@pytest.mark.parametrize(
    "lock",
    [
        "BEGIN IMMEDIATE",
        "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE",
        pytest.param("BEGIN EXCLUSIVE; DELETE FROM t", marks=pytest.mark.slow),
    ],
)
def test_a_notebooks_own_connection_keeps_its_lock(make, lock):
    with closing(sqlite3.connect(path := make("CREATE TABLE t (a)", t=[[5]]))) as own:
        own.executescript(lock)
        assert diagnose(path).totals["rows"] == 1
        assert b"locked" in in_another_process(path, "BEGIN IMMEDIATE").stderr


def test_a_gzipped_file_gives_the_same_and_nothing_is_written(make, tmp_path):
    before = (path := mixed(make)).read_bytes()
    (zipped := tmp_path / "copy.gz").write_bytes(gzip.compress(before, 1))
    assert diagnose(zipped).tables == diagnose(path).tables
    assert (set(tmp_path.iterdir()), path.read_bytes()) == ({path, zipped}, before)


@pytest.mark.parametrize(
    "schema",
    [
        "PRAGMA user_version = 1",
        "CREATE TABLE projection_state (a); CREATE VIEW v AS SELECT unknown(1)",
        'CREATE TABLE "a""b; <i>" ("x y", "select", "$x$");'
        'INSERT INTO "a""b; <i>" VALUES (1, 2.5, x\'ff\')',
        "PRAGMA encoding = 'UTF-16'; CREATE TABLE t (a); INSERT INTO t VALUES ('{\"é\": 1}')",
        f"CREATE TABLE t ({','.join(f'c{n}' for n in range(1200))}); INSERT INTO t (c0) VALUES (1)",
        "CREATE TABLE t (a, b AS (a || a) STORED); INSERT INTO t VALUES (printf('%.9999c', '['))",
        "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (9223372036854775807), (-9)",
    ],
    ids=["empty", "view", "names", "utf-16", "wide", "deep", "keys"],
)
def test_an_odd_file_is_read_and_reported(make, cli, schema):
    found = diagnose(path := make(schema))
    assert "events" not in found.totals and found.findings == []
    assert cli("report", "--source", path).status == 0
    assert "<i>" not in (path.parent / "report/index.html").read_text(encoding="utf-8")


def test_content_stays_out_and_anonymous_names_nothing(make, cli):
    rows = [
        (n, MARK, f"/home/{MARK}", f"{MARK} said so", MARK, "pick" if n % 9 else "rest",
         {"title": MARK, f"is it {MARK}?": 1, "shot": MARK * (9000 if n % 9 == 0 else 1)})
        for n in range(300)
    ]  # fmt: skip
    path = make("CREATE TABLE shots (id, api_key, place, mood, title, kind, doc)", shots=rows)
    make("UPDATE shots SET (api_key, place, mood, title) = ('a', 'a', 'a', 'a') WHERE id % 9")
    assert MARK not in cli("diagnose", path, "--json").out
    assert "kind = rest" in cli("diagnose", path, "--json", "--show-values").out
    public = cli("diagnose", path, "--json", "--anonymous").out
    assert json.loads(public)["findings"][0]["cause"] == "bulky-field"
    assert [w for w in (MARK, "shot", "= rest", "api_key", "app ", "T00:") if w in public] == []


def test_a_damaged_file_is_diagnosed_and_reported(make, cli, tmp_path):
    with (path := mixed(make)).open("r+b") as file:
        file.seek(40 * 4096)
        file.write(b"\xff" * 4096)
    found = diagnose(path)
    assert (found.findings[0].cause, found.findings[0].severity) == ("damaged-pages", "critical")
    assert 3950 < found.totals["rows"] < 4000
    finished = cli("report", "--source", path, "--full")
    assert finished.status == 0 and "No study was run" in finished.err
    assert "damaged-pages" in (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert Results.load(tmp_path / "report/results.json").rows == ()
    assert "not T3's" in cli("report", "snapshot-size", "--source", path).refusal()


def test_a_table_whose_rows_cannot_be_reached_is_unseen_and_not_empty(make):
    path = make("CREATE TABLE lost (text)", lost=[(make.text(300),) for _ in range(200)])
    with path.open("r+b") as file:
        file.seek(4096)  # its root
        file.write(b"\xff" * 4096)
    found = diagnose(path)
    assert found.tables["storage"].rows[0]["rows"] is None
    assert found.unexamined[0].startswith("Rows, because of damage")


def test_a_report_honours_full(make, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_WHOLE_TABLE", Quota(500, 1e9))
    path = mixed(make)
    for flags, is_sampled in (((), True), (("--full",), False)):
        cli("report", "--source", path, *flags)
        page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
        assert ("Estimated from" in page) == is_sampled


def test_without_dbstat_rules_go_by_content_and_the_lack_is_said(make, monkeypatch):
    rows = [(n, "a", {"shot": make.text(90_000 if n < 9 else 50)}) for n in range(99)]
    path, ask = make("CREATE TABLE t (id, kind, doc)", t=rows), Reader.ask
    monkeypatch.setattr(
        Reader, "ask", lambda self, sql, *a, **k: ask(self, sql.replace("dbstat", "gone"), *a, **k)
    )
    found = diagnose(path)
    assert found.findings[0].evidence["path"] == "shot" and "lacks dbstat" in found.unexamined[0]
    assert found.tables["storage"].rows[0]["disk_bytes"] is None


class TestSince:
    @pytest.fixture
    def earlier(self, make, cli, tmp_path):
        os.utime(mixed(make), (0, 1_780_000_000))
        (saved := tmp_path / "earlier.json").write_text(cli("diagnose", make.path, "--json").out)
        return saved

    def grow(self, make):
        make("CREATE TABLE new (a)", t=[(None, "b", {"big": make.text(3000)}) for _ in range(200)])
        os.utime(make.path, (0, 1_780_000_000 + 4 * 86_400))
        return make.path

    def test_it_says_what_grew_and_how_fast(self, make, cli, earlier):
        size = make.path.stat().st_size
        grown = self.grow(make).stat().st_size - size
        found = json.loads(cli("diagnose", make.path, "--since", earlier, "--json").out)
        assert (found["growth"]["change_bytes"], found["growth"]["daily_bytes"]) == (
            grown,
            grown / 4,
        )
        changes = {row["name"]: row["change_bytes"] for row in found["tables"]["growth"]["rows"]}
        assert (
            changes["t.doc big"] == pytest.approx(200 * 3008, rel=0.001) and changes["new"] == 4096
        )
        assert "t.doc small.x" not in changes
        text = " ".join(cli("diagnose", make.path, "--since", earlier).out.split())
        assert "in 4 days" in text and "field t.doc big" in text

    def test_a_table_that_only_churns_shows_its_writes(self, make, earlier):
        make("CREATE TABLE queue (job); INSERT INTO queue VALUES (1)")
        earlier.write_text(diagnose(make.path).to_json())
        make("UPDATE queue SET rowid = 5001")
        assert diagnose(make.path, since=earlier).growth["rows_written"] == {"queue": 5000}

    def test_there_is_no_rate_without_time(self, make, earlier):
        assert diagnose(make.path, since=earlier).growth["daily_bytes"] is None

    def test_an_anonymous_one_takes_no_name_from_the_earlier(self, make, earlier):
        found = diagnose(self.grow(make), since=earlier, anonymous=True)
        assert found.growth["change_bytes"] > 0 and "big" not in found.to_json()

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            (lambda saved: [], "not a diagnosis"),
            (lambda saved: saved | {"format": 2}, "upgrade"),
            (lambda saved: saved | {"written_at": "noon"}, "written_at"),
            (lambda saved: saved | {"totals": {"file_bytes": "x"}}, "totals.file_bytes"),
            (
                lambda saved: saved | {"tables": {"storage": {"rows": [{"name": "u", "rows": 1}]}}},
                "another",
            ),
        ],
    )
    def test_what_is_not_its_earlier_diagnosis_is_refused(self, make, cli, earlier, change, cause):
        earlier.write_text(json.dumps(change(json.loads(earlier.read_text()))))
        assert cause in cli("diagnose", make.path, "--since", earlier).refusal()
