"""The probe on real Django and LangGraph, against each one's own count."""

import asyncio
import sqlite3
from contextlib import closing
from typing import TypedDict

import aiosqlite
import pytest

from workbench import record_sql

DJANGO_TEST = """
import asyncio, django, pytest
from django.conf import settings

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite"}
apps = ["django.contrib.auth", "django.contrib.contenttypes"]
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=apps)
django.setup()

from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from workbench import record_sql

def labels():
    return [each.content_type.app_label for each in Permission.objects.all()]

async def one_label():
    return await Permission.objects.afirst()

def test_a_query_for_each_row(costs):
    call_command("migrate", verbosity=0)
    with CaptureQueriesContext(connection) as djangos:
        labels()
    with record_sql(connection) as trace:
        labels()
    assert trace.statements == len(djangos) == 17
    assert all("test_shop." in c.statement.caller and c.statement.plan for c in trace.calls)
    with pytest.raises(AssertionError, match="statements is 17"), costs.at_most(statements=0):
        labels()
    with pytest.raises(AssertionError, match="is 17"), costs.at_most(connection, statements=0):
        connection.close()  # so Django opens another
        labels()
    with record_sql(connection) as trace:
        asyncio.run(one_label())
    assert any("test_shop.one_label" in call.statement.caller for call in trace.calls)
"""


@pytest.mark.slow
def test_django(pytester):
    pytest.importorskip("django")
    pytester.makepyfile(test_shop=DJANGO_TEST)
    pytester.runpytest_subprocess("-p", "no:hypothesispytest").assert_outcomes(passed=1)


class Count(TypedDict):
    n: int


def test_langgraphs_checkpoints(costs, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    saver = pytest.importorskip("langgraph.checkpoint.sqlite")
    from langgraph.graph import END, START, StateGraph

    graph = StateGraph(Count).add_node("add", lambda state: {"n": state["n"] + 1})
    graph.add_edge(START, "add").add_conditional_edges(
        "add", lambda s: END if s["n"] > 9 else "add"
    )
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        app, heard = graph.compile(checkpointer=saver.SqliteSaver(connection)), []
        app.invoke({"n": 0}, {"configurable": {"thread_id": "first"}})
        connection.set_trace_callback(heard.append)
        with record_sql() as trace:
            app.invoke({"n": 0}, {"configurable": {"thread_id": "second"}})
        saved = sum("INTO checkpoints" in call.statement.fingerprint for call in trace.calls)
        assert saved == sum("INTO checkpoints" in sql for sql in heard) == 12
        assert all(call.statement.caller for call in trace.calls)
        with pytest.raises(AssertionError, match="INTO"), costs.at_most(statements=0):
            app.invoke({"n": 0}, {"configurable": {"thread_id": "third"}})


def test_looking_for_the_waiting_coroutine_keeps_no_cursor_alive(tmp_path):
    async def work():
        async with aiosqlite.connect(tmp_path / "app.sqlite") as db:
            await db.execute("CREATE TABLE t (x)")
            for n in range(6):
                await db.executemany("INSERT INTO t VALUES (?)", [[n]])
            await db.execute("SELECT x FROM t")  # dropped unread
            await db.execute_fetchall("SELECT 1")
            await db.commit()
            with closing(sqlite3.connect(tmp_path / "app.sqlite", timeout=0)) as other, other:
                other.execute("DELETE FROM t")

    with record_sql() as trace:
        asyncio.run(work())
    assert trace.statements == 10
