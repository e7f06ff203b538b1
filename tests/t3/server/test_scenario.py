"""A scenario of one's own."""

import re
import time
from pathlib import Path

import pytest

from tests.support import ROOT
from workbench import InputError, Results, compare, scenario, sweep

pytestmark = pytest.mark.slow

(EXAMPLE,) = re.findall(
    r"^```python\n# mine.py\n(.*?)^```",
    (ROOT / "docs/real-server.md").read_text(encoding="utf-8"),
    re.DOTALL | re.MULTILINE,
)


def test_the_manuals_scenario_gets_sweeps_causes_a_report_and_a_line_to_reproduce(checkout, cli):
    Path("mine.py").write_text(EXAMPLE, encoding="utf-8")
    Path("base.json").write_text(cli("run", "mine:reopen", "--checkout", checkout(), "--json").out)
    assert cli("report", "mine:reopen", "--checkout", checkout(sendsBodies=True)).status == 0
    new = Results.load("report/results.json")
    assert new.growth("json_bytes").shape == "linear"
    worst = compare("base.json", new).failures[0]
    assert worst.causes[0][0].endswith("payload.output")
    assert worst.reproduce.startswith("workbench run mine:reopen --checkout ")
    page = Path("report/index.html").read_text(encoding="utf-8")
    assert "<svg" in page and "real server" in page and "Exact in our model" not in page


def test_the_calls_of_a_periodic_task_count_only_where_timers_do(checkout):
    @scenario("?")
    def waiting(t3):
        for name, timers in (("quiet", False), ("timers", True)):
            with t3.window(name, timers=timers):
                time.sleep(2.5)

    results = sweep(waiting, checkout=checkout(samples=True))
    assert results.value("calls", window="quiet") < 5000 <= results.value("calls", window="timers")


def test_a_window_counts_what_happened_in_it_and_a_restart_keeps_the_threads(checkout):
    @scenario("?", renames=[1, 5])
    def renaming(t3, renames):
        thread = t3.thread()
        thread.rename("before the window")
        t3.restart()
        thread.watch()
        with t3.window() as window:
            for number in range(renames):
                thread.rename(f"title {number}")
        window.note("settings", len(t3.call("server.getSettings")))

    results = sweep(renaming, checkout=checkout())
    for metric in ("events", "statements", "items"):
        assert results.growth(metric).values == [1, 5]
    assert results.row("events", renames=5).causes == {"thread.renamed": 5}
    for metric in ("wal_bytes", "socket_bytes"):
        row = results.row(metric, renames=5)
        assert row.value == sum(row.causes.values()) > 0
    assert results.value("settings", renames=1) > 0


def test_other_words_in_an_answer_of_the_same_size_fail_a_comparison(checkout):
    def saying(text):
        def answer(t3):
            with t3.thread().turn() as turn, t3.window():
                turn.say(text)()

        return sweep(scenario("?")(answer), checkout=checkout())

    assert compare(base := saying("all is well"), saying("all is well"))
    assert [each.kind for each in compare(base, saying("all is lost")).failures] == [
        "different answer"
    ]


def test_a_paused_client_waits_for_no_step_and_a_sidebar_is_watched_at_once(checkout):
    def slow_client(t3):
        thread = t3.thread()
        t3.sidebar()
        with thread.turn() as turn, t3.window(), thread.paused():
            turn.command()
            turn.stream(3)

    results = sweep(scenario("?")(slow_client), checkout=checkout())
    assert results.value("events") == 5 and results.value("items") == 10


def refused_command(t3):
    t3.thread().send("thread.levitate")


def own_mistake(t3):
    t3.thread().no_such_method()


@pytest.mark.parametrize(
    ("play", "message"),
    [
        (refused_command, "refused thread.levitate.*unknown command"),
        (own_mistake, r"AttributeError.*in own_mistake, test_scenario.py:\d+"),
    ],
)
def test_a_failure_says_whose_it_is(checkout, play, message):
    (note,) = sweep(scenario("?")(play), checkout=checkout()).notes
    assert note.kind == "failure" and re.search(message, note.text)


def test_a_scenario_that_measures_nothing_or_lacks_a_setting_is_refused(checkout):
    def idle(t3):
        t3.thread()

    with pytest.raises(InputError, match="measures nothing"):
        sweep(scenario("?")(idle), checkout=checkout())
    with pytest.raises(InputError, match=r"def idle\(t3, turns\)"):
        scenario("?", turns=[1, 2])(idle)


def test_scenarios_that_grow_share_a_server_and_each_counts_its_own_threads(checkout, cli):
    Path("growing.py").write_text(GROWING, encoding="utf-8")
    names = [f"growing:{name}" for name in ("later", "first", "also_first")]
    assert cli("report", *names, "--checkout", checkout()).status == 0
    results = Results.load("report/results.json")
    for name, before in (("first", 0), ("also-first", 0), ("later", 3)):
        assert results.growth("made", study=name).values == [1, 3]
        assert results.growth("stored", study=name).values == [before + 1, before + 3]


GROWING = """
from workbench import scenario

def add(t3, threads):
    while len(t3.threads) < threads:
        t3.thread()
    with t3.window() as window:
        t3.sidebar()
    window.note("made", len(t3.threads))
    window.note("stored", len(window.items[0]["snapshot"]["threads"]))

@scenario("?", grows=True, threads=[1, 3])
def later(t3, threads): add(t3, threads)

@scenario("?", grows=True, starts_empty=True, threads=[1, 3])
def first(t3, threads): add(t3, threads)

@scenario("?", grows=True, starts_empty=True, threads=[1, 3])
def also_first(t3, threads): add(t3, threads)
"""
