// A small server that is started, logged in to and driven as T3's is. `faults.json` spoils it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import readline from "node:readline";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { WebSocketServer } from "ws";
import { Store } from "./store.mjs";

const faults = JSON.parse(fs.readFileSync(new URL("faults.json", import.meta.url)));
const text = { type: "string" };
const { values } = parseArgs({
  options: { host: text, port: text, "base-dir": text },
  allowPositionals: true,
});
const userdata = `${values["base-dir"]}/userdata`;
const settings = JSON.parse(fs.readFileSync(`${userdata}/settings.json`));
settings.providers.newcomer ??= { enabled: Boolean(faults.newProvider) };
if (faults.discardsSettings) settings.providers.codex.binaryPath = "codex";

const [PAIRING, BEARER] = ["PAIRINGSECRET", "BEARERSECRET"];
const subscribers = new Map();
const store = new Store(`${userdata}/state.sqlite`, faults, (id, item) =>
  subscribers.get(id)?.(item),
);
const sessions = new Map();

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

function session(threadId) {
  const codex = spawn(settings.providers.codex.binaryPath, ["app-server"], { detached: true });
  const send = (method, params) =>
    codex.stdin.write(`${JSON.stringify({ id: 1, method, params })}\n`);
  let whole = "";
  readline.createInterface({ input: codex.stdout }).on("line", (line) => {
    const { method, params } = JSON.parse(line);
    const item = params?.item;
    if (method === "turn/started") store.status(threadId, "running");
    if (method === "turn/completed") store.status(threadId, "ready");
    if (item?.type === "commandExecution") store.command(threadId, params.turnId, item);
    if (item?.type === "agentMessage") whole = item.text;
    if (item?.type === "agentMessage" && whole) store.text(threadId, item.id, "", whole);
    if (method === "item/agentMessage/delta") {
      if (faults.crashes) throw new Error(`out of luck with ${BEARER}`);
      while (faults.hangs);
      if (!faults.dropsDeltas)
        store.text(threadId, params.itemId, params.delta, (whole += params.delta));
    }
  });
  send("initialize", {});
  send("thread/start", {});
  return () => send("turn/start", { threadId });
}

function dispatch(command) {
  const { type, threadId } = command;
  if (type === "project.create") {
    store.all(
      "INSERT INTO projection_projects VALUES (?, ?)",
      command.projectId,
      command.workspaceRoot,
    );
  } else if (type === "thread.create") {
    store.all("INSERT INTO projection_threads (thread_id) VALUES (?)", threadId);
  } else if (type === (faults.v2 ? "message.dispatch" : "thread.turn.start")) {
    if (!sessions.has(threadId)) sessions.set(threadId, session(threadId));
    sessions.get(threadId)();
  } else throw new Error(`unknown command ${type}`);
  return { sequence: 0 };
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
  return threadId ? store.snapshot(threadId) : 503;
}

const server = http.createServer(async (request, response) => {
  const found = await answer(request);
  if (typeof found === "number") return response.writeHead(found).end();
  response.writeHead(200, { "Content-Encoding": "gzip" }).end(gzipSync(JSON.stringify(found)));
});

new WebSocketServer({ server }).on("connection", (socket) =>
  socket.on("message", (data) => {
    const { _tag, id: requestId, tag, payload } = JSON.parse(data);
    const send = (frame) => socket.send(JSON.stringify({ requestId, ...frame }));
    if (_tag !== "Request") return;
    if (tag === "orchestration.subscribeThread") {
      subscribers.set(payload.threadId, (item) => send({ _tag: "Chunk", values: [item] }));
      return send({ _tag: "Chunk", values: [{ kind: "synchronized" }] });
    }
    const value = tag === "server.getSettings" ? settings : dispatch(payload);
    send({ _tag: "Exit", exit: { _tag: "Success", value } });
  }),
);

await once(server.listen(Number(values.port), values.host), "listening");
console.log(
  `T3 Code server is ready.\nConnection string: http://${values.host}\nToken: ${PAIRING}`,
);
