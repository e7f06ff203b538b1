// A thread store in the shape of T3's two generations, with faults that a test can switch on.
import { randomUUID } from "node:crypto";
import { DatabaseSync } from "node:sqlite";

const SCHEMA = `PRAGMA journal_mode = WAL;
  CREATE TABLE IF NOT EXISTS orchestration_events (sequence INTEGER PRIMARY KEY, event_id UNIQUE,
    aggregate_kind, stream_id, stream_version, command_id, event_type, payload_json);
  CREATE TABLE IF NOT EXISTS projection_state (last_applied_sequence);
  CREATE TABLE IF NOT EXISTS projection_projects (project_id, workspace_root);
  CREATE TABLE IF NOT EXISTS projection_threads (thread_id PRIMARY KEY, model_selection_json,
    deleted_at, archived_at);
  CREATE TABLE IF NOT EXISTS projection_thread_messages (message_id PRIMARY KEY, thread_id, text);
  CREATE TABLE IF NOT EXISTS projection_thread_activities (activity_id PRIMARY KEY, thread_id,
    turn_id, kind, payload_json, created_at);
  CREATE INDEX IF NOT EXISTS by_thread ON projection_thread_activities (thread_id);
  CREATE TABLE IF NOT EXISTS scheduled_tasks (id);`;

const recentOutputs = [];

export class Store {
  constructor(path, faults, publish) {
    Object.assign(this, { db: new DatabaseSync(path), faults, publish });
    this.db.exec(SCHEMA);
    if (faults.v2) setInterval(() => this.all("SELECT * FROM scheduled_tasks"), 40);
  }

  all(sql, ...values) {
    return this.db.prepare(sql).all(...values);
  }

  append(threadId, type, payload, project = () => {}) {
    this.db.exec("BEGIN");
    const [{ sequence }] = this.all(
      "INSERT INTO orchestration_events VALUES (NULL, ?, 'thread', ?, 0, '', ?, ?) RETURNING sequence",
      ...[randomUUID(), threadId, type, JSON.stringify(payload)],
    );
    project();
    this.db.exec("COMMIT");
    this.publish(threadId, { kind: "event", event: { sequence, type, payload } });
    return sequence;
  }

  status(threadId, status) {
    if (!this.faults.v2)
      return this.append(threadId, "thread.session-set", { session: { status } });
    this.append(threadId, "run.updated", { status: status === "ready" ? "completed" : status });
  }

  text(threadId, id, delta, whole) {
    const [type, payload] = this.faults.v2
      ? ["turn-item.updated", { type: "assistant_message", text: whole }]
      : ["thread.message-sent", { role: "assistant", text: delta, streaming: delta !== "" }];
    this.append(threadId, type, payload, () => {
      if (this.faults.forgetsText) return;
      this.all("REPLACE INTO projection_thread_messages VALUES (?, ?, ?)", id, threadId, whole);
      if (this.faults.rescans) {
        // As Effect keeps it.
        globalThis["~effect/Fiber/currentFiber"] = { currentSpan: { name: "refreshSummary" } };
        this.activities(threadId);
        globalThis["~effect/Fiber/currentFiber"] = undefined;
      }
    });
  }

  command(threadId, turnId, item) {
    const kind = item.status === "completed" ? "tool.completed" : "tool.started";
    const activity = {
      id: randomUUID(),
      kind,
      payload: { detail: item.command, output: item.aggregatedOutput },
    };
    const [type, payload] = this.faults.v2
      ? ["turn-item.updated", { type: "command_execution", status: item.status }]
      : ["thread.activity-appended", { activity }];
    if (this.faults.retains) recentOutputs.push(JSON.stringify(item));
    this.append(threadId, type, payload, () =>
      this.all(
        "INSERT INTO projection_thread_activities VALUES (?, ?, ?, ?, ?, ?)",
        ...[
          activity.id,
          threadId,
          turnId,
          kind,
          JSON.stringify(activity.payload),
          new Date().toISOString(),
        ],
      ),
    );
  }

  activities(threadId) {
    return this.all(
      "SELECT kind, payload_json FROM projection_thread_activities WHERE thread_id = ?",
      threadId,
    );
  }

  snapshot(threadId) {
    const messages = this.all(
      "SELECT text FROM projection_thread_messages WHERE thread_id = ?",
      threadId,
    );
    const activities = this.activities(threadId).map(({ kind, payload_json }) => {
      const { detail, output } = JSON.parse(payload_json);
      return { kind, payload: this.faults.sendsBodies ? { detail, output } : { detail } };
    });
    if (!this.faults.v2) return { snapshotSequence: 0, thread: { messages, activities } };
    const items = [
      ...messages.map(({ text }) => ({ type: "assistant_message", text })),
      ...activities
        .filter(({ kind }) => kind === "tool.completed")
        .map(() => ({ type: "command_execution" })),
    ];
    return {
      snapshotSequence: 0,
      projection: { visibleTurnItems: items.map((item) => ({ item })) },
    };
  }
}
