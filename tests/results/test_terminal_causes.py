import json

from workbench import Results
from workbench.results.row import Row
from workbench.results.summary import causes_text

RUN = "run delta-cost --jobs 1 --variant rescan --causes --set in_turn=true".split()
RUN += "--set activities=100 --set message_bytes=10".split()


def test_the_costliest_point_lists_its_large_parts_as_text_and_adds_up_the_rest():
    parts = {"SELECT \x1b[2J": 900, "UPDATE b": 70, "DELETE c": 30}
    rows = [
        Row("s", "v", {"n": 9, "held": 1}, "steps", 1000, "count", causes=parts),
        Row("s", "v", {"n": 1, "held": 1}, "steps", 10, "count", causes={"small": 10}),
    ]
    assert causes_text(rows, {"s v": {"UPDATE b": "save"}}).split("\n") == [
        "Causes of steps, at each variant's costliest point",
        "  v: 1,000 at n=9",
        "     90%       900  SELECT \\x1b[2J",
        "      7%        70  UPDATE b",
        "                    run by save",
        "      3%        30  (everything else)",
    ]


def test_results_without_causes_say_so():
    results = Results((Row("s", "v", {}, "steps", 1, "count"),))
    assert causes_text(results.rows, {}) == "No metric here is split into causes."


def test_run_shows_causes_when_asked_and_json_stays_json(cli):
    steps = cli(*RUN).out.partition("Causes of vm_steps")[2].splitlines()
    assert "FROM projection_thread_activities" in steps[2]
    assert any("causes" in row for row in json.loads(cli(*RUN, "--json").out)["rows"])
