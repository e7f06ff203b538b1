// Loaded first into T3's server. It logs the SQL, keeps connections on this machine, and
// answers the workbench's questions about the process.
"use strict";

const net = require("node:net");
const { performance } = require("node:perf_hooks");
const readline = require("node:readline");
const v8 = require("node:v8");
const vm = require("node:vm");
const { isMainThread } = require("node:worker_threads");
const { watchDrivers } = require("../../probes/node/drivers.cjs");
const { CallLog } = require("../../probes/node/call_log.cjs");

/** @type {{port: number, greeting: string, folder: string, home: string, records: boolean, timers: string}} */
const setup = JSON.parse(process.env.WORKBENCH_SERVER ?? "null");
/** @type {Set<string>} */
const blocked = new Set();
let statements = 0;

/** The functions that the running statement is under, by Effect's spans, innermost first. */
function spans() {
  const names = [];
  let span = /** @type {any} */ (globalThis)["~effect/Fiber/currentFiber"]?.currentSpan;
  for (let depth = 0; span && depth < 12 && names.length < 2; depth++, span = span.parent?.value) {
    if (span.name && !span.name.startsWith("sql.")) names.push(span.name);
  }
  return names.join(" < ");
}

class ServerCallLog extends CallLog {
  /** @param {Record<string, any>} entry */
  write(entry) {
    if (entry.sql && !entry.sql.includes(setup.timers)) statements += 1;
    if (setup.records) super.write(entry.sql ? { ...entry, within: spans() } : entry);
  }

  /** @param {string} file */
  acquire(file) {
    return setup.records ? super.acquire(file) : this.keep();
  }

  caller() {
    return setup.records ? super.caller() : undefined;
  }

  /** This server runs only to be measured, so it ends rather than give partial counts. @param {unknown} error */
  reportFault(error) {
    console.error("The workbench's probe broke:", error);
    process.exit(1);
  }
}

function keepConnectionsLocal() {
  const { connect } = net.Socket.prototype;
  /** @this {net.Socket} @param {any} given */
  net.Socket.prototype.connect = function (...given) {
    const [first, second] = Array.isArray(given[0]) ? given[0] : given;
    const host = typeof first === "object" ? !first.path && first.host : second;
    if (typeof host !== "string" || /^(localhost|::1|127(\.\d+){3}|)$/.test(host)) {
      return connect.apply(this, given);
    }
    blocked.add(host);
    process.nextTick(() =>
      this.destroy(new Error(`the workbench allows no connection to ${host}`)),
    );
    return this;
  };
}

/** @param {string} file the database, which is how the server is told from a script that starts it */
function answerQuestions(file) {
  delete process.env.NODE_OPTIONS; // its own children are not measured
  // Code that V8 drops when it has not run for a while would make the heap depend on the clock.
  v8.setFlagsFromString("--no-flush-bytecode");
  v8.setFlagsFromString("--expose-gc");
  let usage = performance.eventLoopUtilization();
  /** @type {Record<string, (given: any) => unknown>} */
  const questions = {
    about: () => ({
      ...process.versions,
      pid: process.pid,
      file,
      telemetry: process.env.T3CODE_TELEMETRY_ENABLED,
    }),
    activity() {
      const busy = performance.eventLoopUtilization(usage).utilization;
      usage = performance.eventLoopUtilization();
      const files = process.getActiveResourcesInfo().filter((each) => each.startsWith("FSReq"));
      return { statements, busy, fileRequests: files.length, blocked: [...blocked] };
    },
    heap() {
      const collect = vm.runInNewContext("gc");
      // The kind of collection that a heap snapshot makes, so that taking one changes nothing.
      const thorough = { type: "major", execution: "sync", flavor: "last-resort" };
      for (let round = 0; round < 2; round++) collect(thorough);
      return v8.getHeapStatistics().used_heap_size;
    },
    snapshot: (path) => v8.writeHeapSnapshot(path),
  };
  const link = net.connect(setup.port, "127.0.0.1").setNoDelay().unref();
  link.write(`${setup.greeting}\n`);
  link.on("close", () => process.kill(process.pid, "SIGKILL")); // nobody is left to stop it
  const lines = readline.createInterface({ input: link }).on("error", () => {});
  lines.on("line", (line) => {
    const { question, given } = JSON.parse(line);
    link.write(`${JSON.stringify({ answer: questions[question](given) })}\n`);
  });
}

if (setup) {
  let isAnswering = !isMainThread;
  keepConnectionsLocal();
  watchDrivers(new ServerCallLog(setup.folder), (file) => {
    if (isAnswering || !file.startsWith(setup.home)) return;
    isAnswering = true;
    answerQuestions(file);
  });
}
