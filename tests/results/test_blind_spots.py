"""The gate does not pass on a crash, on work left undone, or on nothing at all."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.results.handmade import results, row
from workbench import (
    History,
    InputError,
    Results,
    Routed,
    check_budgets,
    compare,
    scratch_pipeline,
    sweep,
)

SMALL = {"activities": [4, 8], "message_bytes": 10, "in_turn": True}


class CrashesWhenLarge(Routed):
    def project(self, db, event):
        count = db.driver.execute("SELECT count(*) FROM projection_thread_activities").fetchone()
        if count[0] > 4:
            raise KeyError("oops")
        super().project(db, event)


class Typo(Routed):
    def project(self, db, event):
        db.connection.exec_driver_sql("SELEC 1")


class LeavesTheThreadAlone(Routed):
    projectors = Routed.projectors | {"threads": {}}


class Renamed(Routed):
    name = "mine"


@pytest.fixture(scope="module")
def base():
    return sweep("delta-cost", variant="routed", **SMALL)


@pytest.mark.parametrize(("variant", "error"), [(CrashesWhenLarge, "oops"), (Typo, "syntax error")])
def test_a_point_that_crashes_fails_with_its_error_first(base, variant, error):
    new = sweep("delta-cost", variant=variant, **SMALL)
    for verdict in (compare(base, new), check_budgets(new)):
        assert not verdict and error in repr(verdict).split("\n")[2]
        assert "❌" in verdict.to_markdown() and error in verdict.failures[0].text


def test_work_left_undone_fails_until_its_answer_is_accepted(base, cli):
    base.save("base.json")
    sweep("delta-cost", variant=LeavesTheThreadAlone, **SMALL).save("new.json")
    failed = cli("compare", "base.json", "new.json")
    assert failed.status == 1 and "DIFFERENT ANSWER  delta-cost routed threads" in failed.out
    assert "improvement" in failed.out and "--accept" in failed.out
    assert cli("compare", "base.json", "new.json", "--accept", "turns").status == 1
    assert cli("compare", "base.json", "new.json", "--accept", "threads").status == 0
    assert "choose from: all" in cli("compare", "base.json", "new.json", "--accept", "x").refusal()


def test_a_baseline_without_answers_says_that_only_costs_were_compared(base):
    assert "only costs were compared" in repr(compare(replace(base, answers=()), base))


def test_a_variant_is_compared_with_another_in_one_file_or_two(base, cli):
    both = sweep("delta-cost", variant=["rescan", Renamed], **SMALL)
    with pytest.raises(InputError, match=r"variants=\['routed', 'rescan'\]"):
        compare(base, both)
    assert compare(base, both, variants=["routed", "mine"])
    both.save("both.json")
    assert cli("compare", "both.json", "--variants", "rescan,mine", "--tolerance", 20).status == 0
    worse = cli("compare", "both.json", "--variants", "mine,rescan")
    assert worse.status == 1 and "--variant rescan" in worse.out
    for variants, message in (("mine", "two variants"), ("mine,other", "unknown variant")):
        assert message in cli("compare", "both.json", "--variants", variants).refusal()


def test_no_baseline_is_no_pass(base, cli):
    base.save("new.json")
    finished = cli(
        "compare", "absent", "new.json", "--base-revision", "f00", "--format", "markdown"
    )
    assert finished.status == 1 and "⚠️ Not checked" in finished.out and "✅" not in finished.out
    assert not compare(Results(()), base) and not compare(Results(()), Results(()))


def test_a_count_that_can_no_longer_be_seen_fails(tmp_path):
    verdict = compare(results(row(5)), results(row(None)))
    assert [change.kind for change in verdict.failures] == ["unseen"]
    (tmp_path / "b.toml").write_text(
        'format = 1\nbudget = [{study="s", metric="vm_steps", ceiling=9}]'
    )
    assert not check_budgets(results(row(None)), tmp_path / "b.toml")


def test_a_class_from_a_cell_is_reproduced_by_a_line_that_names_it(base, monkeypatch):
    cell = vars(sys.modules["__main__"])
    monkeypatch.setitem(
        cell, "Mine", type("Mine", (LeavesTheThreadAlone,), {"__module__": "__main__"})
    )
    new = sweep("delta-cost", variant=cell["Mine"], **SMALL)
    line = compare(base, new).failures[0].reproduce
    assert line.startswith("sweep('delta-cost', variant=Mine, activities=4")
    assert eval(line, {"sweep": sweep, "Mine": cell["Mine"]}).answers[0] == new.answers[0]


def test_a_class_from_a_module_is_reproduced_by_a_command_that_imports_it(base):
    new = sweep("delta-cost", variant=LeavesTheThreadAlone(), **SMALL)
    assert f"--variant {__name__}:LeavesTheThreadAlone" in compare(base, new).failures[0].reproduce


def test_history_compares_a_point_with_the_last_run_that_had_it(tmp_path):
    for number, steps in enumerate((5, 10)):
        results(row(steps), revision="v0.1.0").save(tmp_path / f"{number}-sql.json")
        results(row(7, "json_bytes"), revision="v0.1.0").save(tmp_path / f"{number}-wire.json")
    history = History.load(tmp_path)
    assert [history.revisions[index] for index, _ in history.steps] == ["1-sql"]
    assert history.plot("vm_steps").get_title("left").endswith("stepped at 1-sql")
    assert history.plot("json_bytes").get_title("left").endswith("steady")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_results_that_powershell_saved_are_read(base, tmp_path, encoding):
    Path(tmp_path, "a.json").write_text(base.to_json(), encoding=encoding, newline="\r\n")
    assert json.loads(Results.load(tmp_path / "a.json").to_json()) == json.loads(base.to_json())


def test_history_shows_a_changed_answer_and_a_crash_beside_their_steps(base, cli):
    base.save("1.json")
    for name, variant in (("2", LeavesTheThreadAlone), ("3", Typo)):
        sweep("delta-cost", variant=variant, **SMALL).save(f"{name}.json")
    assert cli("history", ".").status == 0
    page = Path("history.html").read_text(encoding="utf-8")
    assert "different answer" in page and "syntax error" in page


class KeepsALog(Routed):
    def attach(self, db):
        db.driver.execute("CREATE TABLE seen (type)")

    def project(self, db, event):
        super().project(db, event)
        db.driver.execute("INSERT INTO seen VALUES (?)", [event.type])
        db.driver.execute("SELECT max(type) FROM seen").fetchall()


class KeepsAList(Routed):
    def attach(self, db):
        self.seen = []

    def project(self, db, event):
        super().project(db, event)
        self.seen.append(event.type)
        db.driver.execute("SELECT max(value) FROM json_each(?)", [json.dumps(self.seen)]).fetchall()


@pytest.mark.slow
@pytest.mark.parametrize("variant", [KeepsALog, KeepsAList])
def test_a_users_projector_sees_the_history(variant):
    at = SMALL | {"activities": [4, 40, 160]}
    assert sweep("delta-cost", variant=variant, **at).growth("vm_steps").shape == "linear"
    events = sweep("event-cost", variant=variant, activities=[4, 40]).where(metric="vm_steps")
    assert all(events.growth("vm_steps", event=e).rise > 100 for e in events.distinct("event"))


def test_a_scratch_pipelines_projector_sees_each_event_once(small_events):
    with scratch_pipeline(small_events, design := KeepsAList()):
        assert design.seen == [event.type for event in small_events]
