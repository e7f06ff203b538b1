// A thread store in the shape of T3's two generations, with faults that a test can switch on.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { inAWorker, onThisThread } from "./database.mjs";

const SCHEMA = `PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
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

export class Store extends EventEmitter {
  constructor(path, faults) {
    super().setMaxListeners(0);
    Object.assign(this, {
      run: (faults.later ? inAWorker : onThisThread)(path),
      faults,
    });
    this.run(SCHEMA);
    this.head = this.all("SELECT max(sequence) AS head FROM orchestration_events")[0].head ?? 0;
    if (faults.loadsThreads) this.threads();
    if (faults.v2) setInterval(() => this.all("SELECT * FROM scheduled_tasks"), 40);
    if (faults.later) setInterval(() => this.within("UsageLimitRecovery", this.threads), 40);
    const sample = () => {
      Array.from({ length: 5000 }, (_, n) => n);
      this.within("sampler", () => setTimeout(sample, 2000));
    };
    if (faults.samples) sample();
  }

  all(sql, ...values) {
    return this.run(sql, values);
  }

  /** Names the function as Effect does. */
  within(name, work) {
    const span = { name: "sqlite", parent: { value: { name } } };
    const fiber = this.faults.later ? { cache: { span } } : { currentSpan: { name } };
    globalThis["~effect/Fiber/currentFiber"] = fiber;
    work.call(this);
    globalThis["~effect/Fiber/currentFiber"] = undefined;
  }

  append(threadId, type, payload, project = () => {}, sent = payload) {
    this.run("BEGIN");
    const [{ sequence }] = this.all(
      "INSERT INTO orchestration_events VALUES (NULL, ?, 'thread', ?, 0, '', ?, ?) RETURNING sequence",
      ...[randomUUID(), threadId, type, JSON.stringify(payload)],
    );
    project();
    this.run("COMMIT");
    this.head = sequence;
    this.emit("event", threadId, { sequence, type, payload: sent });
  }

  since(sequence) {
    return this.all("SELECT * FROM orchestration_events WHERE sequence > ?", sequence).map(
      (row) => [
        row.stream_id,
        {
          sequence: row.sequence,
          type: row.event_type,
          payload: JSON.parse(row.payload_json),
        },
      ],
    );
  }

  status(threadId, status) {
    if (!this.faults.v2)
      return this.append(threadId, "thread.session-set", {
        session: { status },
      });
    this.append(threadId, "run.updated", {
      status: status === "ready" ? "completed" : status,
    });
  }

  text(threadId, id, delta, whole) {
    const [type, payload] = this.faults.v2
      ? ["turn-item.updated", { type: "assistant_message", text: whole }]
      : ["thread.message-sent", { role: "assistant", text: delta, streaming: delta !== "" }];
    this.append(threadId, type, payload, () => {
      if (this.faults.forgetsText) return;
      this.all("REPLACE INTO projection_thread_messages VALUES (?, ?, ?)", id, threadId, whole);
      if (this.faults.rescans) this.within("refreshSummary", () => this.activities(threadId));
    });
  }

  activity(threadId, turnId, kind, { id, detail, output }) {
    const preview = this.faults.derivesPreview ? { preview: output?.slice(0, 500) } : {};
    const activity = {
      id: randomUUID(),
      kind,
      payload: { detail, output, ...preview },
    };
    const status = kind === "tool.completed" ? "completed" : "running";
    const event = (payload) =>
      this.faults.v2
        ? { id, type: "command_execution", status, ...payload }
        : { activity: { ...activity, payload } };
    if (this.faults.retains) recentOutputs.push(JSON.stringify(activity));
    const row = [activity.id, threadId, turnId, kind, JSON.stringify(activity.payload)];
    this.append(
      threadId,
      this.faults.v2 ? "turn-item.updated" : "thread.activity-appended",
      event(activity.payload),
      () =>
        this.all(
          "INSERT INTO projection_thread_activities VALUES (?, ?, ?, ?, ?, ?)",
          ...[...row, new Date().toISOString()],
        ),
      event(this.slim(activity.payload)),
    );
  }

  slim({ detail, output, preview }) {
    return this.faults.sendsBodies ? { detail, output } : { detail, preview };
  }

  threads() {
    return this.all("SELECT thread_id FROM projection_threads WHERE deleted_at IS NULL");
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
    const activities = this.activities(threadId).map(({ kind, payload_json }) => ({
      kind,
      payload: this.slim(JSON.parse(payload_json)),
    }));
    const snapshotSequence = this.head;
    if (!this.faults.v2) return { snapshotSequence, thread: { messages, activities } };
    const items = [
      ...messages.map(({ text }) => ({ type: "assistant_message", text })),
      ...activities
        .filter(({ kind }) => kind === "tool.completed")
        .map(() => ({ type: "command_execution" })),
    ];
    return {
      snapshotSequence,
      projection: { visibleTurnItems: items.map((item) => ({ item })) },
    };
  }
}
