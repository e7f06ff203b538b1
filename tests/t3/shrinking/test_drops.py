"""What --drop takes from a T3 database, and what it must leave."""

import shutil

import pytest

from tests.shrinking.sql import ask, change
from workbench import InputError, Scribe, VerificationFailed, shrink, swap, thread_snapshot
from workbench.t3.pipeline.clock import ManualClock, seeded_ids
from workbench.t3.pipeline.v1.pipeline import Pipeline
from workbench.t3.pipeline.v2.author import Author
from workbench.t3.pipeline.v2.timeline import thread_projection
from workbench.t3.pipeline.v2.upkeep import import_shells, import_transcript, rebuild, verify
from workbench.t3.pipeline.v2.writer import Store
from workbench.t3.shrinking import verifying
from workbench.t3.shrinking.dropper import T3Dropper

V2 = "orchestration_v2_projection_"
EVENTS, ACTIVITIES = "orchestration_events", "projection_thread_activities"
EVERYTHING, AT = ["deleted", "archived", "superseded"], "2026-01-01T00:00:00.000Z"


def v1_events():
    yield Scribe().project()
    for name in ("kept", "archived", "deleted"):
        scribe = Scribe(name)
        yield from (scribe.created(), scribe.prompt(f"{name}?"), scribe.session("running", "turn"))
        for n in range(3):
            yield scribe.activity("task.progress", {"step": n}, "turn", id=f"task of {name}")
            yield scribe.activity("context-window.updated", {"usedTokens": n}, "turn")
            yield scribe.delta(f"{name}!", "word ", "turn")
        for turn in ("turn", None):
            for kind, call in (("updated", "a"), ("updated", "b"), ("completed", "a")):
                yield scribe.activity(f"tool.{kind}", {"data": {"toolCallId": call}}, turn)
        if name != "kept":
            yield scribe.event(f"thread.{name}", **{f"{name}At": AT, "updatedAt": AT})


def v2_thread(store, name, **fields):
    author = Author(name, ManualClock(), seeded_ids(name))
    events = [thread := author.thread(**fields), *author.start_turn(1, f"{name}?", "Go on.")]
    for n in range(4):
        text = {"messageId": f"{name}!", "text": "word " * n, "streaming": n < 3}
        events.append(author.update(thread, "thread.visited", title=f"Title {n}"))
        events.append(author.message(f"{name}!", "assistant", text["text"]))
        events.append(author.item(f"answer of {name}", "assistant_message", **text))
    store.commit({"commandId": name, "threadId": name, "type": "test"}, events)
    return author


def forked(name):
    return {"type": "run", "threadId": name, "runId": f"run-1:{name}"}


def session(author, type, status):
    names = {"id": "shared", "providerInstanceId": "codex", "driver": "codex"}
    return author.event(f"provider-session.{type}", names | {"status": status, "updatedAt": AT})


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    with Pipeline(folder / "v1") as pipeline:
        pipeline.load(v1_events())
    with Store(folder / "v2") as store:
        store.write_v1(Scribe().project())
        v2_thread(store, "grandparent", deletedAt=AT)
        v2_thread(store, "parent", deletedAt=AT, forkedFrom=forked("grandparent"))
        v2_thread(store, "archived", archivedAt=AT, forkedFrom=forked("parent"))
        kept = v2_thread(store, "kept")
        fork = v2_thread(store, "deleted", deletedAt=AT, forkedFrom=forked("kept"))
        ends = {"sourceThreadId": "kept", "targetThreadId": "deleted", "updatedAt": AT}
        transfer = {"id": "transfer", "type": "fork", "status": "consumed", **ends}
        store.write([session(kept, "attached", "ready"), session(fork, "attached", "running")])
        store.write([fork.event("context-transfer.created", transfer)])
        store.write([session(fork, "updated", "stopped"), fork.message("last", "user", "Bye.")])
    return folder


@pytest.fixture
def v1(originals, tmp_path):
    return shutil.copy(originals / "v1", tmp_path / "v1.sqlite")


@pytest.fixture
def v2(originals, tmp_path):
    return shutil.copy(originals / "v2", tmp_path / "v2.sqlite")


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "new.sqlite"


def threads(path, table="projection_threads"):
    return {id for (id,) in ask(path, f"SELECT thread_id FROM {table}")}


def test_v1_keeps_all_that_is_not_named_and_takes_the_next_event(v1, copy):
    change(v1, "CREATE TABLE tags (thread_id); INSERT INTO tags VALUES ('kept')")
    result = shrink(v1, copy, drop="deleted")
    assert threads(copy) == threads(copy, ACTIVITIES) == {"kept", "archived"}
    assert result.dropped == {"thread": 1} and result.dropped_rows[EVENTS] == 18
    for table in ("tags", "projection_state", "sqlite_sequence", "orchestration_command_receipts"):
        assert ask(copy, f"SELECT * FROM {table}") == ask(v1, f"SELECT * FROM {table}")
    change(copy, "DELETE FROM projection_state WHERE projector = 'projection.checkpoints'")
    with Pipeline(copy) as pipeline:
        head = list(pipeline.catch_up())[-1]
        assert (
            pipeline.apply(Scribe("kept", new_id=seeded_ids(1)).prompt("on")).sequence == head + 1
        )


def test_v1_superseded_leaves_the_same_snapshot_even_after_a_rebuild(v1, copy):
    result = shrink(v1, copy, drop="superseded")
    assert result.dropped == {"superseded event": 3 * 6, "hidden activity row": 3 * 4}
    with Pipeline(v1) as original, Pipeline(copy) as shrunk:
        wanted = thread_snapshot(original.db, "kept")
        assert thread_snapshot(shrunk.db, "kept") == wanted
        shrunk.db.driver.executescript(f"""DELETE FROM {ACTIVITIES}; DELETE FROM projection_state
            WHERE projector IN ('projection.thread-activities', 'projection.threads')""")
        list(shrunk.catch_up())
        assert thread_snapshot(shrunk.db, "kept") == wanted


def test_v1_an_update_that_its_own_page_shows_stays(tmp_path, copy, scribe):
    call = {"data": {"toolCallId": "call"}}
    with Pipeline(source := tmp_path / "v1.sqlite") as pipeline:
        pipeline.load([scribe.project(), scribe.created()])
        for kind in ("updated", "completed"):
            pipeline.load([scribe.session("running", kind), scribe.activity(f"tool.{kind}", call)])
    assert shrink(source, copy, drop="superseded").dropped_rows == {}


def test_the_copy_that_an_upgrade_left_behind_is_pointed_out(v1, v2):
    v2.rename(v2.with_name("statev2.sqlite"))
    assert "stale copy" in shrink(v1.rename(v1.with_name("state.sqlite")), dry_run=True).notes[-1]


@pytest.mark.parametrize("projector", ["threads", "of-a-later-release"])
def test_v1_events_that_a_projector_has_not_applied_all_stay(v1, copy, projector):
    change(v1, f"REPLACE INTO projection_state VALUES ('projection.{projector}', 25, '')")
    result = shrink(v1, copy, drop=EVERYTHING)
    later = f"SELECT * FROM {EVENTS} WHERE sequence > 25"
    assert ask(copy, later) == ask(v1, later) and len(threads(copy)) == 3
    assert "2 named threads must stay: T3 has events" in result.notes[0]


@pytest.mark.parametrize(
    ("drop", "left"),
    [
        (["deleted"], {"kept", "archived", "parent", "grandparent"}),
        (["archived", "superseded"], {"kept", "deleted", "parent", "grandparent"}),
        (EVERYTHING, {"kept"}),
    ],
)
def test_v2_keeps_what_forks_and_shared_rows_need_even_for_a_rebuild(v2, copy, drop, left):
    result = shrink(v2, copy, drop=drop)
    assert threads(copy, f"{V2}threads") == threads(copy, f"{V2}messages") == left
    assert shrink(v2, drop=drop, dry_run=True).after_bytes == result.after_bytes
    assert len(ask(copy, "SELECT * FROM orchestration_command_receipts")) == 5
    with Store(v2) as original, Store(copy) as shrunk:
        assert verify(shrunk.db).valid
        rebuild(shrunk.db, AT)
        assert verify(shrunk.db).valid
        for id in left:
            assert thread_projection(shrunk.db, id) == thread_projection(original.db, id)


def test_a_dry_run_measures_each_drop_alone(v2, copy):
    dry = shrink(v2, dry_run=True)
    assert [each.drop for each in dry.savings] == [None, *EVERYTHING]
    real = shrink(v2, copy, drop="superseded")
    assert dry.savings[0].saved_bytes + dry.savings[3].saved_bytes == real.saved_bytes
    assert real.dropped["superseded event"] == dry.savings[3].rows == 5 * (3 + 2 + 2)


def test_a_pruned_log_gives_t3_no_cause_to_rebuild(v2, copy):
    change(
        v2,
        f"""DELETE FROM {EVENTS} WHERE event_type NOT LIKE '%.created' AND sequence < 100;
        INSERT INTO {V2}metadata VALUES ('event-log-pruned-through', 2, 99, '')""",
    )
    shrink(v2, copy, drop=EVERYTHING)
    with Store(v2) as original, Store(copy) as shrunk:
        assert verify(shrunk.db).valid
        assert thread_projection(shrunk.db, "kept") == thread_projection(original.db, "kept")
    assert (99,) in ask(copy, f"SELECT last_sequence FROM {V2}metadata")


@pytest.mark.parametrize(
    "need",
    [
        "CREATE TABLE scheduled_tasks AS SELECT 'deleted' AS thread_id",
        """INSERT INTO orchestration_v2_effect_outbox
            VALUES (1, 1, 'deleted', 1, 1, 'pending', 1, 1, 1)""",
        f"CREATE TABLE tag (id REFERENCES {V2}threads); INSERT INTO tag VALUES ('deleted')",
        "CREATE TABLE workflow_steps AS SELECT 'deleted' AS thread_id",
        "CREATE TABLE later AS SELECT 'run-1:deleted' AS anything",
        """CREATE TABLE later AS SELECT '{"waits": [{"for": "deleted"}]}' AS state""",
        f"""CREATE TABLE later AS SELECT max(sequence) AS from_sequence FROM {EVENTS}
            WHERE stream_id = 'deleted'""",
        f"""ALTER TABLE {V2}runs ADD COLUMN reports_to;
            UPDATE {V2}runs SET reports_to = 'deleted' WHERE thread_id IN ('kept', 'archived')""",
        f"""UPDATE {EVENTS} SET payload_json = json_set(payload_json, '$.promptSequence',
            (SELECT min(sequence) FROM {EVENTS} WHERE stream_id = 'deleted'))
            WHERE stream_id = 'kept' AND event_type = 'turn-item.updated'""",
        f"UPDATE {V2}metadata SET last_sequence = last_sequence - 1",
        f"""UPDATE {V2}context_transfers
            SET source_thread_id = 'deleted', target_thread_id = 'kept', status = 'pending'""",
        f"""UPDATE {V2}threads SET payload_json = json_set(payload_json, '$.lineage.parentThreadId',
            'deleted') WHERE thread_id = 'kept'""",
        f"""INSERT INTO {V2}subagents (subagent_id, thread_id, child_thread_id, parent_node_id,
            provider, origin, status, updated_at, payload_json)
            VALUES (1, 'kept', 'deleted', 1, 1, 1, 1, 1, 'broken')""",
        f"""INSERT INTO {EVENTS} SELECT NULL, 'new', 'thread', 'unapplied fork', 0, event_type, '',
            NULL, NULL, NULL, '', '{{"forkedFrom": {{"threadId": "deleted"}}}}', '{{}}', 2
            FROM {EVENTS} WHERE sequence = 2""",
    ],
)
def test_a_named_thread_that_is_still_needed_stays_and_is_reported(v2, copy, need):
    result = shrink(change(v2, need), copy, drop=EVERYTHING)
    assert threads(copy, f"{V2}threads") == {"kept", "deleted"}
    assert "1 named thread must stay" in result.notes[0]


def test_after_an_upgrade_v2_decides_and_nothing_is_imported_again(v1, copy):
    with Store(v1) as store:
        import_shells(store)
        rebuild(store.db, AT)
        author = Author("archived", ManualClock(), seeded_ids(1))
        for id, fields in (("archived", {"archivedAt": None}), ("kept", {"deletedAt": AT})):
            author.thread_id, thread = id, thread_projection(store.db, id)["thread"]
            store.write([author.update(thread, "thread.metadata-updated", **fields)])
    shrink(v1, copy, drop=EVERYTHING)
    assert threads(copy) == threads(copy, "orchestration_v2_legacy_imports") == {"archived"}
    with Store(copy) as store:
        assert import_shells(store) == 0 and verify(store.db).valid
        import_transcript(store, "archived")
        assert len(thread_projection(store.db, "archived")["messages"]) == 2


def test_v1_events_go_once_v2_has_imported_their_transcript(v1, copy):
    with Store(v1) as store:
        import_shells(store)
        rebuild(store.db, AT)
        import_transcript(store, "kept")
        wanted = thread_projection(store.db, "kept")
    shrink(v1, copy, drop="superseded")
    old = f"""SELECT DISTINCT stream_id FROM {EVENTS}
        WHERE aggregate_kind = 'thread' AND application_event_version = 1 ORDER BY 1"""
    assert len(ask(v1, old)) == 3 and ask(copy, old) == [("archived",), ("deleted",)]
    with Store(copy) as store:
        assert import_shells(store) == 0
        rebuild(store.db, AT)
        assert thread_projection(store.db, "kept") == wanted


def test_only_a_search_index_hears_of_the_deletions(v1, copy):
    messages = "projection_thread_messages"
    change(
        v1,
        f"""CREATE VIRTUAL TABLE search USING fts5 (text, content = {messages});
        INSERT INTO search (search) VALUES ('rebuild'); CREATE TABLE audit (id);
        CREATE TRIGGER noted AFTER DELETE ON {messages} BEGIN INSERT INTO audit VALUES (1); END;
        CREATE TRIGGER told AFTER DELETE ON {messages} BEGIN
            INSERT INTO search (search, rowid, text) VALUES ('delete', old.rowid, old.text); END""",
    )
    result = shrink(v1, copy, drop="deleted")
    assert ask(copy, "SELECT text FROM search ('word')") == [("word word word ",)] * 2
    assert ask(copy, "SELECT * FROM audit") == [] and "search_data" in result.unchecked[0]


def sequences(path, where):
    query = f"SELECT sequence FROM {EVENTS} WHERE stream_id = 'kept' AND {where} ORDER BY 1"
    return [sequence for (sequence,) in ask(path, query)]


ANSWER = "payload_json ->> 'id' = 'answer of kept'"
MESSAGE = "payload_json ->> 'id' = 'kept!'"


def point_at(path, target, key="promptSequence"):
    return change(
        path,
        f"""UPDATE {EVENTS} SET payload_json = json_set(payload_json, '$.{key}', {target})
        WHERE sequence = {sequences(path, ANSWER)[-1]}""",
    )


def test_the_first_message_a_deletion_and_a_rename_before_a_visit_stay(v2, copy):
    with Store(v2) as store:
        author = Author("kept", ManualClock(), seeded_ids(1))
        thread = thread_projection(store.db, "kept")["thread"]
        for verb in (
            "pinned",
            "deleted",
            "visited",
            "metadata-updated",
            "marked-unread",
            "visited",
        ):
            store.write([author.update(thread, f"thread.{verb}")])
    shrink(v2, copy, drop="superseded")
    verbs = f"""SELECT substr(event_type, 8) FROM {EVENTS}
        WHERE stream_id = 'kept' AND event_type LIKE 'thread.%' ORDER BY sequence"""
    assert ask(copy, verbs) == [("created",), ("deleted",), ("metadata-updated",), ("visited",)]
    for record in (MESSAGE, ANSWER):
        first, *_, newest = sequences(v2, record)
        assert sequences(copy, record) == [first, newest]


@pytest.mark.parametrize(
    ("later", "sign"),
    [
        (lambda path: point_at(path, sequences(path, ANSWER)[1]), "events point at other events"),
        ("CREATE TABLE task_folders (root)", "it has task_folders"),
        ("CREATE VIRTUAL TABLE orchestration_v2_message_search USING fts5 (x)", "message_search"),
        ("DROP TABLE projection_state", "no longer has projection_state"),
        (f"INSERT INTO {V2}metadata VALUES ('event-log-pruned-through', 2, 9, '')", "prunes"),
        (f"ALTER TABLE {EVENTS} ADD COLUMN codec", f"it has {EVENTS}.codec"),
        ("CREATE TABLE effect_sql_migrations AS SELECT 116 AS migration_id", "migration 116"),
        (f"UPDATE {EVENTS} SET event_type = 'new' WHERE event_type = 'run.created'", "types of"),
    ],
)
def test_on_a_later_schema_only_what_t3_compacts_goes(v2, copy, later, sign):
    result = shrink(later(v2) if callable(later) else change(v2, later), copy, drop="superseded")
    assert sequences(copy, ANSWER) == sequences(v2, ANSWER) and len(sequences(copy, MESSAGE)) == 2
    assert sign in result.notes[0] and "leaves 10 earlier versions" in result.notes[0]


def test_on_a_later_schema_an_update_that_may_be_a_patch_replaces_nothing(v2, copy):
    change(
        v2,
        f"""CREATE TABLE later (x); UPDATE {EVENTS} SET payload_json = json_remove(payload_json,
        '$.role') WHERE sequence = {sequences(v2, MESSAGE)[-1]}""",
    )
    shrink(v2, copy, drop="superseded")
    assert sequences(copy, MESSAGE) == sequences(v2, MESSAGE)


def test_on_a_later_schema_v1_activities_stay(v1, copy):
    result = shrink(change(v1, f"ALTER TABLE {ACTIVITIES} ADD later"), copy, drop="superseded")
    assert result.dropped_rows == {} and "activities of v1 threads" in result.notes[0]


@pytest.mark.parametrize(
    "pointer",
    [
        "CREATE TABLE later AS SELECT {sequence} AS anchor",
        "CREATE TABLE later AS SELECT json_object('a', json_array('{id}')) AS state",
        "UPDATE {events} SET causation_event_id = '{id}' WHERE sequence = 1",
        "UPDATE {events} SET metadata_json = json_object('base', '{id}') WHERE sequence = 1",
        """UPDATE {events} SET payload_json = json_set(payload_json, '$.body.textSeq', {sequence})
            WHERE event_type = 'run.created'""",
    ],
)
def test_an_event_that_anything_points_at_stays(v2, copy, pointer):
    first, wanted, _, newest = sequences(v2, MESSAGE)
    ((id,),) = ask(v2, f"SELECT event_id FROM {EVENTS} WHERE sequence = {wanted}")
    change(v2, pointer.format(sequence=wanted, id=id, events=EVENTS))
    result = shrink(v2, copy, drop="superseded")
    assert sequences(copy, MESSAGE) == [first, wanted, newest]
    assert "1 superseded event must stay" in result.notes[-1]


def test_a_dropped_thread_takes_its_rows_in_later_tables_that_we_know(v2, copy):
    tables = ("mcp_app_model_context", f"{V2}turn_item_counts", f"{V2}thread_item_counts")
    for table in tables:
        change(v2, f"CREATE TABLE {table} AS SELECT thread_id FROM {V2}threads")
    shrink(v2, copy, drop=EVERYTHING)
    assert all(threads(copy, table) == {"kept"} for table in tables)


@pytest.mark.parametrize("drop", ["deleted", "superseded"])
def test_rows_stay_that_a_trigger_counts_in_a_table_that_we_do_not_know(v2, copy, drop):
    change(
        v2,
        f"""CREATE TABLE totals AS SELECT -count(*) AS n FROM {EVENTS};
        CREATE TRIGGER fewer AFTER DELETE ON {EVENTS} BEGIN UPDATE totals SET n = n + 1; END""",
    )
    result = shrink(v2, copy, drop=drop)
    assert result.dropped_rows == {} and "a trigger keeps totals" in result.notes[0]


@pytest.mark.parametrize(
    "holder",
    [
        None,
        "CREATE TABLE later AS SELECT {} AS event_sequence",
        f"CREATE TABLE later (x REFERENCES {EVENTS}); INSERT INTO later VALUES ({{}})",
    ],
)
def test_a_dangling_reference_to_an_event_is_caught(v2, copy, monkeypatch, holder):
    target = sequences(v2, ANSWER)[1]
    source = change(v2, holder.format(target)) if holder else point_at(v2, target)
    plan_also(monkeypatch, {EVENTS: f"sequence = {target}"})
    with pytest.raises(VerificationFailed, match="refers to what was dropped"):
        shrink(source, copy, drop="superseded")


def test_a_dangling_reference_to_a_thread_is_caught(v2, copy, monkeypatch):
    change(v2, "CREATE TABLE workflow_steps AS SELECT 'deleted' AS thread_id")
    monkeypatch.setattr("workbench.t3.shrinking.threads.mentioned_threads", lambda _: ())
    with pytest.raises(VerificationFailed, match="workflow_steps refers to what was dropped"):
        shrink(v2, copy, drop="deleted")


def test_a_copy_without_some_threads_is_swapped_in_only_for_its_own_source(v2, copy, tmp_path):
    shrink(v2, copy, drop=EVERYTHING)
    changed = change(shutil.copy(v2, tmp_path / "changed"), f"DELETE FROM {V2}context_transfers")
    with pytest.raises(InputError, match="has changed since"):
        swap(changed, copy)
    kept = swap(v2, shutil.copy(copy, tmp_path / "moved")).kept
    assert threads(v2, f"{V2}threads") == {"kept"} and len(threads(kept, f"{V2}threads")) == 5


def plan_also(monkeypatch, removals):
    def plan(self, db, drops, original=T3Dropper.plan):
        made = original(self, db, drops)
        made.removals |= removals
        return made

    monkeypatch.setattr(T3Dropper, "plan", plan)


@pytest.mark.parametrize("largest", [0, 10**9], ids=["by rows", "by snapshot"])
@pytest.mark.parametrize(
    ("generation", "removals", "fault"),
    [
        ("v1", {ACTIVITIES: "kind = 'tool.updated' AND thread_id = 'kept'"}, "has another"),
        ("v1", {"projection_thread_messages": "thread_id = 'archived'"}, "has another"),
        ("v1", {"projection_threads": "1"}, "is missing"),
        ("v1", {EVENTS: "stream_id = 'deleted'"}, "the end of the log"),
        ("v2", {f"{V2}threads": "deleted_at NOTNULL"}, "has another"),
        ("v2", {f"{V2}provider_sessions": "1"}, "has another"),
        ("v2", {EVENTS: "stream_id = 'kept' AND stream_version > 3"}, "lacks its newest event"),
    ],
)
def test_a_wrong_plan_is_caught(request, copy, monkeypatch, largest, generation, removals, fault):
    monkeypatch.setattr(verifying, "LARGEST_SNAPSHOT_BYTES", largest)
    source = request.getfixturevalue(generation)
    plan_also(monkeypatch, removals)
    with pytest.raises(VerificationFailed, match=fault) as raised:
        shrink(source, copy, drop="deleted")
    assert "kept" not in str(raised.value).partition("thrown away")[2]
    assert list(copy.parent.iterdir()) == [source]


def test_the_report_counts_what_was_compared_and_never_passes_on_nothing(v1, copy, monkeypatch):
    said = " ".join(shrink(v1, copy, drop="superseded").verified)
    assert "snapshot is the same for 1 kept thread." in said and "same for 2 kept threads" in said
    monkeypatch.setattr(verifying, "LARGEST_SNAPSHOT_BYTES", 0)
    said = " ".join(shrink(v1, copy.with_stem("rows"), drop="superseded").verified)
    assert "snapshot is the same" not in said and "same for 3 kept threads" in said
    change(v1, "UPDATE projection_threads SET deleted_at = 'now'")
    result = shrink(v1, copy.with_stem("empty"), drop="deleted")
    assert "snapshot" not in " ".join(result.verified) and "no thread" in result.unchecked[0]


def test_broken_rows_and_later_schemas_come_along(v2, copy):
    change(
        v2,
        f"""DROP TABLE projection_state; DROP TABLE {ACTIVITIES}; DROP TABLE projection_turns;
        UPDATE {V2}threads SET payload_json = '{{' WHERE thread_id = 'archived';
        UPDATE {V2}messages SET payload_json = CAST(x'ff' AS TEXT) WHERE thread_id = 'kept';
        UPDATE {EVENTS} SET payload_json = '[' WHERE event_type = 'turn-item.updated'""",
    )
    result = shrink(v2, copy, drop=["deleted", "superseded"])
    assert result.dropped["thread"] == 1 and result.dropped["superseded event"] == 4 * (3 + 2)


def test_a_search_index_that_cannot_be_told_is_a_refusal(cli, v1):
    change(
        v1,
        """CREATE TRIGGER told AFTER DELETE ON projection_threads BEGIN DELETE FROM search; END;
        PRAGMA writable_schema = ON; INSERT INTO sqlite_master VALUES
            ('table', 'search', 'search', 0, 'CREATE VIRTUAL TABLE search USING absent (x)')""",
    )
    refusal = cli("shrink", v1, "--into", "new.db", "--drop", "deleted").refusal()
    assert "cannot delete from projection_threads (no such module: absent)" in refusal
    dry = shrink(v1, dry_run=True)
    assert [each.drop for each in dry.savings] == [None, "superseded"] and len(dry.unchecked) == 3
