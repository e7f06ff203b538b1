"""No value is shown unless asked for, and a finding gives the SQL that shows its own."""

import json
import sqlite3
from contextlib import closing

import pytest

from workbench import InputError, diagnose
from workbench.base.place import Place
from workbench.display.charts import svg
from workbench.sqlite.files import explaining_sql

SURNAMES = ["okafor", "Lindqvist", "de_nakamura", "OYELARAN", "userOkafor"]
MARKERS = [*SURNAMES, "sk-live-Zq81", "ann@corp.example", "Ann Okafor", "Åström", "415-555-0142"]


def outputs(found):
    text, frame = found.text_with_every_table(), found.to_frame().to_csv()
    return "\n".join([text, found.to_json(), found._repr_html_(), frame])


def assert_shown_only_on_request(path, marker):
    found = diagnose(path)
    assert marker not in outputs(found)
    queries = found.findings[0].queries
    assert all(each in repr(found) for each in queries)
    with closing(sqlite3.connect(path)) as db:
        assert marker in str([db.execute(each).fetchall() for each in queries])
    asked = diagnose(path, show_values=True)
    assert marker in asked.findings[0].summary and not asked.findings[0].queries
    assert not diagnose(path, anonymous=True).findings[0].queries


def skewed(make, heavy, light):
    """A tenth of the rows have one value, and nearly all of the bytes."""
    return [(light(n), make.text(50)) if n % 10 else (heavy, make.text(30_000)) for n in range(300)]


@pytest.mark.parametrize("marker", MARKERS)
def test_a_value_that_groups_rows(make, marker):
    rows = skewed(make, marker, lambda n: f"other{n % 7}")
    path = make('CREATE TABLE "order" ("group", "value")', **{'"order"': rows})
    found = diagnose(path)
    assert marker not in outputs(found)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute(found.tables["groups"].rows[0]["sql"]).fetchone()[:2] == (marker, 30)
    assert marker in diagnose(path, show_values=True).tables["groups"].rows[0]["group"]


@pytest.mark.parametrize(
    ("column", "value"), [("customer", "okafor"), ("account_id", 4155550142), ("key", "okafor")]
)
def test_a_value_that_is_the_answer(make, column, value):
    path = make(f"CREATE TABLE t ({column}, body)", t=skewed(make, value, lambda n: n % 7))
    assert_shown_only_on_request(path, str(value))


def test_a_keys_prefix(make):
    rows = [(f"draft:{make.text(16)}", make.text(300)) for _ in range(1000)]
    rows += [(f"okafor:{make.text(16)}", make.text(5000)) for _ in range(300)]
    assert_shown_only_on_request(make("CREATE TABLE kv (key, value)", kv=rows), "okafor:")


def test_a_name_in_a_lookup_table(make):
    schema = "CREATE TABLE who (id INTEGER PRIMARY KEY, tag); CREATE TABLE t (who_id, body)"
    who = [(n, "okafor" if n == 9 else f"other{n}") for n in range(10)]
    path = make(schema, who=who, t=skewed(make, 9, lambda n: n % 7))
    assert_shown_only_on_request(path, "okafor")


@pytest.mark.parametrize("key", ["tool", "lindqvist"])
def test_a_value_inside_json(make, key):
    rows = skewed(make, "okafor", lambda n: f"other{n % 7}")
    docs = [[{key: who, "body": body}] for who, body in rows]
    path = make("CREATE TABLE t (doc)", t=[*docs, ["not JSON"]])
    assert_shown_only_on_request(path, "okafor")
    assert "lindqvist" not in outputs(diagnose(path))


@pytest.mark.parametrize("person", SURNAMES)
@pytest.mark.parametrize("others", [{}, {"bob": 1}, {"admin": "", "guest": ""}, {"total": 3}])
def test_a_key_in_a_map_of_people(make, person, others):
    docs = [[{"balances": {person: body} | others}] for _, body in skewed(make, 0, str)]
    path = make("CREATE TABLE t (doc)", t=docs)
    assert diagnose(path).findings[0].evidence["path"] == "balances.*"
    assert_shown_only_on_request(path, person)


def test_among_people_a_known_word_is_somebody_too(make):
    docs = [[{"okafor": [1], "lindqvist": [2], "price": [make.text(90)]}]] * 20
    assert "price" not in outputs(diagnose(make("CREATE TABLE t (doc)", t=docs)))


@pytest.mark.parametrize(("key", "shown"), [("isothermLevels", "isothermLevels"), ("okafor", "*")])
def test_a_partly_known_key_that_every_record_has_is_a_field(make, key, shown):
    docs = [[{"id": n, "title": "a", "tags": [], key: make.text(90)}] for n in range(20)]
    found = diagnose(make("CREATE TABLE t (doc)", t=docs))
    assert found.tables["fields"].rows[0]["field"] == f"t.doc {shown}"


@pytest.mark.parametrize(("column", "is_shown"), [("role", True), ("password", False)])
def test_a_common_word_is_shown_unless_it_is_a_secret(make, column, is_shown):
    path = make(f"CREATE TABLE t ({column}, body)", t=skewed(make, "admin", lambda n: "guest"))
    assert (f"{column} = admin" in outputs(diagnose(path))) == is_shown


def test_nor_does_a_report_a_chart_or_a_comparison_show_a_value_or_a_literal(make, cli, tmp_path):
    schema = """CREATE TABLE t (who DEFAULT 'okafor' CHECK (who != 'okafor!'), body);
        CREATE INDEX a ON t (who) WHERE who = 'okafor'; CREATE INDEX b ON t (who || 'okafor');
        CREATE TRIGGER c BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'okafor'); END"""
    path = make(schema, t=skewed(make, "okafor", lambda n: f"other{n % 7}"))
    (earlier := tmp_path / "earlier.json").write_text(diagnose(path, show_values=True).to_json())
    found = diagnose(make(t=[("okafor", make.text(90_000))]), since=earlier)
    finished = cli("report", "--source", path)
    pages = [each.read_text(encoding="utf-8") for each in (tmp_path / "report").iterdir()]
    assert "okafor" not in "".join([*pages, finished.err, outputs(found), svg(found.plot())])
    asked = json.loads(cli("diagnose", path, "--since", earlier, "--show-values", "--json").out)
    assert "t: who = okafor" in [row["name"] for row in asked["tables"]["growth"]["rows"]]


def test_anonymous_cannot_show_values(make, cli):
    path = make("CREATE TABLE t (a)")
    assert "not both" in cli("diagnose", path, "--anonymous", "--show-values").refusal()


@pytest.mark.parametrize(
    "script",
    [
        "SELECT json_extract('{}', 'okafor')",
        "SELECT 'okafor",
        "CREATE TABLE t (a CHECK (a = 'okafor')); INSERT INTO t VALUES (1)",
        """CREATE TABLE t (a); CREATE TRIGGER b BEFORE INSERT ON t
            BEGIN SELECT RAISE(ABORT, 'okafor'); END; INSERT INTO t VALUES (1)""",
    ],
)
def test_sqlites_errors_quote_no_value(tmp_path, script):
    with (
        closing(sqlite3.connect(":memory:")) as db,
        pytest.raises(InputError, match="SQLITE_") as raised,
        explaining_sql(Place(tmp_path.parent)),
    ):
        db.executescript(script)
    assert "okafor" not in str(raised.value)
