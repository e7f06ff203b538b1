"""A diagnosis shows itself in every form, and none of them holds content."""

import json

import pytest

from tests.t3.traces.support import SUMMARY, Script, streaming
from workbench.display.charts import svg
from workbench.t3.traces.names import operation_name, statement_shape

THREAD = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


def every_form(found):
    text = found.text_with_every_table()
    picture = svg(found.plot())
    return "\n".join(
        [text, found._repr_html_(), found.to_json(), found.to_frame().to_csv(), picture]
    )


@pytest.mark.parametrize("anonymous", [False, True])
def test_no_output_holds_content_and_an_anonymous_one_no_ids(anonymous, tmp_path):
    script = Script()
    for number in range(30):
        script.delta(1 + number, thread=THREAD)
        url = {"url.full": "http://host/x?wsTicket=hunter", "url.path": "/home/hunter"}
        record = script.call("http.server", 50, ("SELECT 1 FROM t WHERE a = 'hunter'", 1), **url)
        record["name"] = "http.server GET /home/hunter?wsTicket=hunter <script>"
        record["exit"] = {"_tag": "Failure", "cause": "ENOENT /home/hunter"}
        record["events"] = [{"name": "hunter", "attributes": {"text": "hunter"}}]
    path = script.write(tmp_path)
    (tmp_path / f"{path.name}.1").write_text('hunter\n{"type": "hunter"}')
    shown = every_form(script.examine(tmp_path, anonymous=anonymous))
    assert "hunter" not in shown and "<script>" not in shown and str(tmp_path) not in shown
    assert (THREAD in shown, path.name in shown) == (not anonymous, not anonymous)


def test_a_word_in_a_name_or_an_id_is_shown_only_if_asked_for(cli, tmp_path):
    script = Script()
    for number in range(30):
        script.delta(1 + number, thread="okafor")
        for name in ("lindqvist", "user.nakamura.load", "loadOkafor"):
            script.call(name, 50, ('SELECT "okafor", "created_at" FROM t', 1))
    path = script.write(tmp_path)
    shown = every_form(script.examine(tmp_path)).lower()
    assert not any(each in shown for each in ("okafor", "lindqvist", "nakamura"))
    assert "user.unknown-" in shown and "created_at" in shown
    asked = cli("diagnose", path, "--show-values", "--json").out
    assert "thread okafor" in asked and "user.nakamura.load" in asked


def test_a_statement_that_failed_shows_no_bare_word():
    shape = statement_shape("SELECT id FROM users WHERE name = okafor", has_failed=True)
    assert shape == "SELECT id FROM users WHERE name = ?"


@pytest.mark.parametrize(
    "name",
    [
        "orchestration.command.thread.message.assistant.delta",
        "orchestrationV2.EventSink.write",
        "T3ProjectFileLoader.load",
        "effect-acp/AcpClient.make",
        "server.startup.auxiliary-roots.parked",
        "cloud.service_launcher_client.make",
        "http.server POST",
        "toJSON",
    ],
)
def test_a_name_from_code_is_kept(name):
    assert operation_name(name) == name


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("http.client GET https://host/a?token=b", "http.client GET *"),
        ("readFile /home/ann/plan.txt", "readFile *"),
        ("readFile:C:\\Users\\ann", "readFile *"),
        (f"thread.{THREAD}.load", "thread.*"),
        ("thread.deadbeef-cafe-4bad-beef-facadefacade", "thread.*"),
        ("auth.eyJhbGciOiJIUzI1NiJ9.abc", "auth.*"),
        ("pair-KXQWMZPTRVBN", "pair-*"),
        ("Migrator 16_Canonicalize", "Migrator 16 *"),
        ("/home/ann", "(unnamed)"),
        ("clients/acme/plan", "(unnamed)"),
        ("https://host/", "(unnamed)"),
        ("ann.lee@example.org", "(unnamed)"),
        ("salaries.md", "(unnamed)"),
        ("Fix the login page", "(unnamed)"),
        ("\x1b[2J", "(unnamed)"),
    ],
)
def test_anything_else_in_a_name_is_masked(name, shown):
    assert operation_name(name) == shown


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET a = 'it''s a hunter here', b = 8675309 /* a hunter here */ WHERE c = x'8675'",
        'INSERT INTO t (a, b) VALUES ("hunter", "a hunter here"), ("hunter", 8675309) -- hunter',
        'SELECT "/home/hunter" FROM t WHERE a IN ("hunter", "hunter") AND b = "hunter"',
        'ATTACH "hunter" AS other',
        "a hunter wrote this",
    ],
)
def test_a_statement_cut_off_anywhere_shows_no_value(sql):
    for length in range(len(sql) + 1):
        for text in sql[:length] + "…[truncated]", sql:
            assert not any(each in statement_shape(text) for each in ("hu", "867")), text


@pytest.mark.parametrize("growth", [0, 20])
def test_the_chart_shows_the_slowing_operation_only_if_there_is_one(growth, tmp_path):
    found = streaming(lambda at: 1 + growth * at, calls=30).examine(tmp_path)
    titles = [ax.get_title("left") for ax in found.plot().axes]
    assert [SUMMARY in each for each in titles] == ([True, False] if growth else [False])


def test_a_text_first_column_identifies_each_row(tmp_path):
    document = json.loads(streaming(lambda at: 1 + 20 * at).examine(tmp_path).to_json())
    assert document["totals"]["kind"] == "trace"
    for table in document["tables"].values():
        names = [next(iter(row.values())) for row in table["rows"]]
        assert len(set(names)) == len(names) and all(isinstance(each, str) for each in names)


@pytest.mark.parametrize("name", ["ws.rpc.subscribeServerConfig", "instant"])
def test_a_trace_with_no_busy_time_is_shown(name, tmp_path):
    script = Script()
    for _ in range(30):
        script.span(name, 0, 0)
    assert "30 spans" in every_form(script.examine(tmp_path))
