import json

import pytest

from workbench import try_fix

QUERY = (
    "SELECT activity_id FROM projection_thread_activities WHERE kind = :kind ORDER BY summary, 1"
)
KIND = {"kind": "checkpoint.captured"}
INDEX = "CREATE INDEX by_kind ON projection_thread_activities (kind, summary, activity_id)"


def test_an_index_changes_the_plan_and_the_steps_of_a_copy_only(database):
    before = (path := database()).read_bytes()
    trial = try_fix(path, QUERY, index=INDEX, params=KIND)
    assert "did not change" not in repr(trial)
    assert trial.before.plan[0].startswith("SCAN") and "by_kind" in trial.after.plan[0]
    assert trial.after.vm_steps < trial.before.vm_steps / 5
    assert (trial.identical, trial.after.rows, path.read_bytes()) == (True, 10, before)


def test_an_index_that_goes_unused_is_said_to(database):
    index = "CREATE INDEX by_tone ON projection_thread_activities (tone)"
    assert "The plan did not change" in repr(try_fix(database(), QUERY, index=index, params=KIND))


@pytest.mark.parametrize(("ending", "same_rows"), [(" DESC", True), (" LIMIT 3", False)])
def test_a_rewrite_that_changes_the_answer_fails(cli, database, ending, same_rows):
    options = "--query", QUERY, "--rewrite", QUERY + ending, "--set", "kind=tool.completed"
    finished = cli("try-fix", database(), *options, "--json")
    trial = json.loads(finished.out)
    assert (finished.status, trial["identical"], trial["same_rows"]) == (1, False, same_rows)


@pytest.mark.parametrize(
    ("query", "index", "cause"),
    [
        ("DELETE FROM projection_threads", INDEX, "the query: it may only read"),
        ("SELECT 1", "ATTACH 'other.sqlite' AS other", "the index: it may only change the copy"),
        ("SELECT 1", "VACUUM INTO 'other.sqlite'", "the index: it may only change the copy"),
        ("SELECT nothing_", INDEX, "no such column"),
        (QUERY, INDEX, "kind"),
    ],
)
def test_bad_sql_is_refused_and_reaches_no_file(cli, database, tmp_path, query, index, cause):
    assert cause in cli("try-fix", path := database(), "--query", query, "--index", index).refusal()
    assert list(tmp_path.iterdir()) == [path]
