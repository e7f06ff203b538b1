"""A program written against the release keeps working: nothing that it could name has gone."""

import json
import re
from pathlib import Path

import pytest

from tests.released.surface import surface
from workbench import Scribe, record_disk, record_sql, scratch_pipeline, thread_snapshot

STORED = Path(__file__).parent / "stored"
RELEASED = json.loads((STORED / "surface.json").read_bytes())


@pytest.fixture(scope="module")
def today():
    return surface()


def takes_the_same_calls(old, new):
    def positional(parameters):
        return [each[0] for each in parameters if "POSITIONAL" in each[1]]

    added = [each for each in new if each[0] not in {name for name, *_ in old}]
    by_name = {each[0]: each for each in new}
    return (
        all(by_name.get(each[0], [])[: len(each)] == each for each in old)
        and positional(new)[: len(positional(old))] == positional(old)
        and all(len(each) == 3 or each[1].startswith("VAR") for each in added)
    )


@pytest.mark.parametrize(
    "new",
    [
        [],
        [["b", "POSITIONAL_OR_KEYWORD", 1]],
        [["a", "POSITIONAL_OR_KEYWORD", 2]],
        [["b", "POSITIONAL_OR_KEYWORD", 0], ["a", "POSITIONAL_OR_KEYWORD", 1]],
        [["a", "POSITIONAL_OR_KEYWORD", 1], ["b", "KEYWORD_ONLY"]],
    ],
)
def test_the_check_notices_a_broken_signature(new):
    assert not takes_the_same_calls([["a", "POSITIONAL_OR_KEYWORD", 1]], new)


def test_every_export_takes_the_calls_that_it_took(today):
    for name, old in RELEASED["calls"].items():
        assert takes_the_same_calls(old, today["calls"][name]), name


def test_every_object_has_the_members_that_it_had(today):
    for name, members in RELEASED["objects"].items():
        assert members.keys() - today["objects"][name].keys() == set(), name
        for member, old in members.items():
            new = today["objects"][name][member]
            assert old is None or takes_the_same_calls(old, new), f"{name}.{member}"


def test_every_command_has_its_flags_and_requires_no_more(today):
    for name, old in RELEASED["commands"].items():
        new = today["commands"][name]
        assert old.keys() <= new.keys(), name
        assert [flag for flag, required in new.items() if required and not old.get(flag)] == []


def test_every_study_has_its_variants_and_parameters(cli):
    def names(listing):
        for block in listing.strip().split("\n\n"):
            study = block.partition(":")[0]
            lists = re.findall(r"^  (variants|with --source): (.*)", block, re.MULTILINE)
            yield from ((study, what, each) for what, names in lists for each in names.split(", "))
            yield from ((study, "parameter", each) for each in re.findall(r"\n  (\w+)=", block))

    released = set(names((STORED / "list.txt").read_text(encoding="utf-8")))
    assert len(released) > 80 and released <= set(names(cli("list").out))


def test_a_pipeline_is_reached_through_its_engine_and_connection():
    scribe = Scribe("mine")
    with scratch_pipeline([scribe.created()], "routed") as pipeline:
        with record_sql(pipeline.engine) as trace, record_disk(pipeline.db.connection) as disk:
            pipeline.apply(scribe.delta("answer", "Hello"))
        count = pipeline.db.connection.exec_driver_sql("SELECT count(*) FROM orchestration_events")
        assert count.scalar() == 2
        assert thread_snapshot(pipeline.db, "mine")["thread"]["messages"][0]["text"] == "Hello"
    totals = {name: getattr(trace, name) for name in ("statements", "rows_read", "bytes_read")}
    assert (totals, disk.commits) == ({"statements": 7, "rows_read": 10, "bytes_read": 443}, 1)
    assert trace.vm_steps == trace.by_statement()["vm_steps"].sum() > 0
