// A small server that is started, logged in to and driven as T3's is. `faults.json` spoils it, and
// with `later` it has the ways of the versions after August 2026.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { DatabaseSync } from "node:sqlite";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { WebSocketServer } from "ws";
import { claude, codex } from "./agents.mjs";
import { Store } from "./store.mjs";

const faults = JSON.parse(fs.readFileSync(new URL("faults.json", import.meta.url)));
faults.v2 ||= faults.later;
if (faults.failsDeepDown) {
  console.error("Error: no start", {
    cause: { sql: { reason: { message: "the disk is full" } } },
  });
  process.exit(1);
}
const text = { type: "string" };
const { values } = parseArgs({
  options: { host: text, port: text, "base-dir": text },
  allowPositionals: true,
});
const userdata = `${values["base-dir"]}/userdata`;
const settings = JSON.parse(fs.readFileSync(`${userdata}/settings.json`));
const { providers } = settings;
providers.newcomer ??= { enabled: Boolean(faults.newProvider) };
if (faults.discardsSettings) providers.codex.binaryPath = "codex";
const unknown = faults.later
  ? ["providers", "enableLegacyTokenStreaming", "enableAssistantStreaming"]
  : ["providerInstances", "responseStreamingMode"];
for (const key of unknown) delete settings[key];

const [PAIRING, BEARER] = ["PAIRINGSECRET", "BEARERSECRET"];
const MOST_REPLAYED = faults.replaysAll ? Infinity : 1000;
globalThis.lock = faults.later && new DatabaseSync(`${userdata}/server-owner.sqlite`);
if (faults.later) globalThis.lock.exec("BEGIN EXCLUSIVE");
const store = new Store(`${userdata}/${faults.later ? "statev2" : "state"}.sqlite`, faults);
const [sessions, workspaces] = [new Map(), new Map()];

if (faults.tells) {
  const roots = store.all("SELECT workspace_root FROM projection_projects");
  fs.appendFileSync(
    faults.tells,
    `${JSON.stringify({ pid: process.pid, env: process.env, roots })}\n`,
  );
}
if (faults.phonesHome) {
  // This lookup finds nothing, so no packet could leave even if the guard were gone.
  const lookup = (_name, _options, done) => done(new Error("unguarded"));
  net.connect({ host: "telemetry.invalid", port: 443, lookup }).on("error", () => {});
}

function startTurn(threadId, prompt) {
  const { provider = "codex", cwd } = workspaces.get(threadId) ?? {};
  if (fs.existsSync(`${cwd}/.git`)) spawnSync("git", ["-C", cwd, "status"]);
  const session = provider === "codex" ? codex : claude;
  if (!sessions.has(threadId)) {
    sessions.set(threadId, session(providers[provider].binaryPath, store, threadId, faults));
    if (faults.later) sessions.get(threadId)("Continue where you left off.");
  }
  sessions.get(threadId)(prompt);
}

function dispatch({ type, threadId, projectId, ...fields }) {
  if (type === "project.create") {
    store.all("INSERT INTO projection_projects VALUES (?, ?)", projectId, fields.workspaceRoot);
    workspaces.set(projectId, fields.workspaceRoot);
  } else if (type === "thread.create") {
    store.all("INSERT INTO projection_threads (thread_id) VALUES (?)", threadId);
    const provider = fields.modelSelection.instanceId;
    workspaces.set(threadId, { provider, cwd: workspaces.get(projectId) });
  } else if (type === (faults.v2 ? "message.dispatch" : "thread.turn.start")) {
    startTurn(threadId, (fields.message ?? fields).text);
  } else if (type === (faults.v2 ? "thread.metadata.update" : "thread.meta.update")) {
    store.append(threadId, "thread.renamed", { title: fields.title });
  } else if (type === "thread.delete") {
    store.all("UPDATE projection_threads SET deleted_at = 1 WHERE thread_id = ?", threadId);
  } else if (type !== "thread.session.stop") throw new Error(`unknown command ${type}`);
  return { sequence: store.head };
}

async function answer(request) {
  const { pathname } = new URL(request.url, "http://localhost");
  const body = (await request.toArray()).join("");
  const [, threadId] = /^\/api\/orchestration\/threads\/([^/]+)$/.exec(pathname) ?? [];
  if (pathname === "/oauth/token") return body.includes(PAIRING) ? { access_token: BEARER } : 401;
  if (request.headers.authorization !== `Bearer ${BEARER}`) return 401;
  if (pathname === "/api/auth/websocket-ticket") return { ticket: "TICKETSECRET" };
  if (pathname === "/api/projects/mutate" && faults.v2) return dispatch(JSON.parse(body));
  if (threadId && faults.answers500) return 500;
  if (faults.later && request.headers["x-t3-orchestration-protocol"] !== "2") return 400;
  return threadId ? store.snapshot(threadId) : 503;
}

const server = http.createServer(async (request, response) => {
  const found = await answer(request);
  if (typeof found === "number") return response.writeHead(found).end();
  response.writeHead(200, { "Content-Encoding": "gzip" }).end(gzipSync(JSON.stringify(found)));
});

/** A thread's events, or with no thread the sidebar's. A chunk waits for the last one's Ack. */
function subscribe({ threadId, afterSequence }, send) {
  let [waiting, isOwed] = [[], false];
  function flush() {
    if (isOwed || !waiting.length) return;
    send({ _tag: "Chunk", values: waiting });
    [waiting, isOwed] = [[], true];
  }
  function add(id, event) {
    if (!threadId) waiting.push({ kind: "thread-upserted", sequence: event.sequence, id });
    if (id === threadId) waiting.push({ kind: "event", event });
  }
  if (store.head - afterSequence <= MOST_REPLAYED) {
    for (const missed of store.since(afterSequence)) add(...missed);
  } else {
    const shell = () => ({
      snapshotSequence: store.head,
      threads: store.threads(),
    });
    waiting.push({
      kind: "snapshot",
      snapshot: threadId ? store.snapshot(threadId) : shell(),
    });
  }
  waiting.push({ kind: "synchronized" });
  flush();
  const hear = (id, event) => (add(id, event), flush());
  store.on("event", hear);
  return {
    Ack: () => ((isOwed = false), flush()),
    Interrupt: () => store.off("event", hear),
  };
}

function verifyClient({ req }, done) {
  const wanted = faults.protocol ?? (faults.later && 2);
  done(!wanted || req.url.includes(`orchestrationProtocol=${wanted}`), 426);
}

new WebSocketServer({ server, verifyClient }).on("connection", (socket) => {
  const streams = new Map();
  socket.on("close", () => streams.forEach((stream) => stream.Interrupt()));
  socket.on("message", (data) => {
    const { _tag, id, requestId = id, tag, payload } = JSON.parse(data);
    const send = (frame) => socket.send(JSON.stringify({ requestId, ...frame }));
    if (typeof requestId !== "string") return send({ _tag: "Defect", defect: "Invalid id" });
    if (_tag !== "Request") return streams.get(requestId)?.[_tag]();
    if (tag.startsWith("orchestration.subscribe")) return streams.set(id, subscribe(payload, send));
    try {
      const value = tag === "server.getSettings" ? settings : dispatch(payload);
      send({ _tag: "Exit", exit: { _tag: "Success", value } });
    } catch ({ message }) {
      send({
        _tag: "Exit",
        exit: { _tag: "Failure", cause: [{ _tag: "Fail", message }] },
      });
    }
  });
});

await once(server.listen(Number(values.port), values.host), "listening");
console.log(
  `T3 Code server is ready.\nConnection string: http://${values.host}\nToken: ${PAIRING}`,
);
