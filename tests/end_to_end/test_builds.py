from tests.end_to_end.builds import disagreements
from workbench import Results
from workbench.results.row import Row


def measured(**values):
    return Results(tuple(Row("s", "v", {}, name, each, "count") for name, each in values.items()))


def test_builds_may_differ_in_vm_steps_and_not_in_wal_bytes():
    debian = measured(wal_bytes=100, vm_steps=10)
    assert disagreements(debian, measured(wal_bytes=100, vm_steps=12)) == []
    assert len(disagreements(debian, measured(wal_bytes=60, vm_steps=10))) == 1
    assert disagreements(debian, measured(vm_steps=10)) == ["No WAL bytes were measured."]
