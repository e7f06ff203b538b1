// Loaded first into T3's server and its workers. It logs the SQL, keeps connections on this
// machine, and answers the workbench's questions about the process.
"use strict";

const childProcess = require("node:child_process");
const Module = require("node:module");
const net = require("node:net");
const { basename } = require("node:path");
const { performance } = require("node:perf_hooks");
const readline = require("node:readline");
const { inspect } = require("node:util");
const v8 = require("node:v8");
const vm = require("node:vm");
const threads = require("node:worker_threads");
const { countCode } = require("../../probes/node/code_counts.cjs");
const { watchDrivers } = require("../../probes/node/drivers.cjs");
const { CallLog } = require("../../probes/node/call_log.cjs");

/** @type {{control: number, greeting: string, port: number, folder: string, code: {lines: string[] | null, calls: boolean} | null}} */
const setup = JSON.parse(process.env.WORKBENCH_SERVER ?? "null");
/** What runs by the clock, whatever a scenario does: by its SQL, or by a span around it. */
const TIMER =
  /\bscheduled_tasks\b|\bavailable_at <=|MIN\((\w+\.)?available_at\)|UsageLimit|Scheduler\b/;
/** So does a fiber that has slept this long, since a scenario sees the server idle far sooner. */
const LONG_SLEEP_MS = 2000;
/** While a window is measured such fibers sleep on, or their calls would count. Not for ever. */
const LONGEST_QUIET_MS = 45_000;
let quietSince = -Infinity;
const sleepers = new WeakSet();
const currentFiber = () => /** @type {any} */ (globalThis)["~effect/Fiber/currentFiber"];
const SQL = /^\s*(SELECT|WITH|INSERT|UPDATE|DELETE|REPLACE)\s/i;
/** @type {Set<string>} */
const blocked = new Set();
/** @type {Record<string, number>} */
const processes = {};
// Workers inherit it, so that their statements too show that the server is busy.
const statements =
  /** @type {Int32Array | undefined} */ (threads.getEnvironmentData("workbench")) ??
  new Int32Array(new SharedArrayBuffer(4));
threads.setEnvironmentData("workbench", statements);

/** The functions that a statement is under, by Effect's spans. @param {string} sql */
function origin(sql) {
  const fiber = currentFiber();
  const names = [];
  let span = fiber?.currentSpan ?? fiber?.cache?.span;
  for (let depth = 0; span && depth < 12; depth++, span = span.parent?.value) {
    if (span.name && !/^sql(\.|ite$)/.test(span.name)) names.push(span.name);
  }
  const timer = sleepers.has(fiber) || [sql, ...names].some((text) => TIMER.test(text));
  return { within: names.slice(0, 2).join(" < "), timer: timer || undefined };
}

class ServerCallLog extends CallLog {
  /** @param {Record<string, any>} entry */
  write(entry) {
    const about = entry.sql ? origin(entry.sql) : undefined;
    if (entry.op === "asked") {
      // The worker will count it, since it cannot see the span that makes it a timer's.
      if (about?.timer && !TIMER.test(entry.sql)) Atomics.sub(statements, 0, 1);
    } else if (about && !about.timer) Atomics.add(statements, 0, 1);
    super.write({ ...entry, ...about });
  }

  /** Under Effect, the stack holds only Effect's own frames. */
  caller() {
    return undefined;
  }

  /** This server runs only to be measured, so it ends rather than give partial counts. @param {unknown} error */
  reportFault(error) {
    console.error("The workbench's probe broke:", error);
    process.exit(1);
  }
}

function noteLongSleeps() {
  globalThis.setTimeout = new Proxy(setTimeout, {
    apply(original, self, [wake, delay, ...given]) {
      const fiber = delay >= LONG_SLEEP_MS && currentFiber();
      const setAt = performance.now();
      function noted() {
        const isOfTheClock = setAt < quietSince || sleepers.has(fiber);
        if (isOfTheClock && performance.now() < quietSince + LONGEST_QUIET_MS)
          return timer.refresh();
        sleepers.add(fiber);
        return wake(...given);
      }
      const timer = Reflect.apply(original, self, [fiber ? noted : wake, delay, ...given]);
      return timer;
    },
  });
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

/** Calls `hear` before each call of a method. @param {any} owner @param {string} name @param {(given: any[], self: any) => void} hear */
function overhear(owner, name, hear) {
  const original = owner[name];
  /** @param {any[]} given */
  owner[name] = function (...given) {
    hear(given, this);
    return original.apply(this, given);
  };
}

/** A worker has none of the spans that asked for its SQL. @param {ServerCallLog} log */
function noteWhatWorkersAreAsked(log) {
  /** @param {unknown} value @param {number} depth */
  function look(value, depth) {
    if (typeof value === "string" && SQL.test(value)) log.write({ op: "asked", sql: value });
    else if (value && typeof value === "object" && depth && !ArrayBuffer.isView(value))
      for (const each of Object.values(value).slice(0, 20)) look(each, depth - 1);
  }
  overhear(threads.MessagePort.prototype, "postMessage", ([message]) => look(message, 3));
}

function countProcesses() {
  /** @param {string} file @param {unknown} given */
  function count(file, given) {
    // Git's subcommand follows its own options, of which two take a value.
    const words = basename(file) === "git" && Array.isArray(given) ? given : [];
    const verb = words.find((word, n) => word[0] !== "-" && !/^-[cC]$/.test(words[n - 1]));
    const name = [origin("").timer && "(on a timer)", basename(file), verb]
      .filter(Boolean)
      .join(" ");
    processes[name] = (processes[name] ?? 0) + 1;
  }
  overhear(childProcess.ChildProcess.prototype, "spawn", ([{ file, args }]) =>
    count(file, args?.slice(1)),
  );
  for (const name of ["spawnSync", "execFileSync"])
    overhear(childProcess, name, ([file, given]) => count(file, given));
  overhear(childProcess, "execSync", () => count("sh", []));
  Module.syncBuiltinESMExports();
}

/** @param {(() => unknown) | undefined} takeCode */
function answerQuestions(takeCode) {
  // Code that V8 drops when it has not run for a while would make the heap depend on the clock.
  v8.setFlagsFromString("--no-flush-bytecode");
  v8.setFlagsFromString("--expose-gc");
  let loop = performance.eventLoopUtilization();
  const cpuNs = () => 1000 * (process.cpuUsage().user + process.cpuUsage().system);
  let [cpuBefore, askedMs] = [cpuNs(), performance.now()];
  /** @type {Record<string, (given: any) => unknown>} */
  const questions = {
    about() {
      Module.flushCompileCache(); // which Node would do only at an orderly exit
      const telemetry = process.env.T3CODE_TELEMETRY_ENABLED;
      return { ...process.versions, pid: process.pid, telemetry };
    },
    usage: () => ({ cpu: cpuNs(), processes }),
    activity() {
      const busy = performance.eventLoopUtilization(loop).utilization;
      const cpu = (cpuNs() - cpuBefore) / (performance.now() - askedMs) / 1e6; // of every thread
      [loop, cpuBefore, askedMs] = [performance.eventLoopUtilization(), cpuNs(), performance.now()];
      const files = process.getActiveResourcesInfo().filter((each) => each.startsWith("FSReq"));
      const counts = {
        statements: Atomics.load(statements, 0),
        fileRequests: files.length,
      };
      return { ...counts, busy, cpu, blocked: [...blocked] };
    },
    heap() {
      // The kind of collection that a heap snapshot makes, so that taking one changes nothing.
      vm.runInNewContext("gc")({ type: "major", execution: "sync", flavor: "last-resort" });
      return v8.getHeapStatistics().used_heap_size;
    },
    code: () => takeCode?.(),
    quiet: (isQuiet) => (quietSince = isQuiet ? performance.now() : -Infinity),
    snapshot: (path) => v8.writeHeapSnapshot(path),
  };
  const link = net.connect(setup.control, "127.0.0.1").setNoDelay().unref();
  link.write(`${setup.greeting}\n`);
  link.on("close", () => process.kill(process.pid, "SIGKILL")); // nobody is left to stop it
  const lines = readline.createInterface({ input: link }).on("error", () => {});
  lines.on("line", (line) => {
    const { question, given } = JSON.parse(line);
    link.write(`${JSON.stringify({ answer: questions[question](given) })}\n`);
  });
}

if (setup) {
  const log = new ServerCallLog(setup.folder);
  keepConnectionsLocal();
  watchDrivers(log);
  if (threads.isMainThread) {
    inspect.defaultOptions.depth = 8; // or the cause of an error is printed as [Object]
    noteWhatWorkersAreAsked(log);
    noteLongSleeps();
    countProcesses();
    const takeCode = setup.code ? countCode(setup.code.lines, setup.code.calls) : undefined;
    // The server is whichever process listens. A script may have started it.
    let isAnswering = false;
    overhear(net.Server.prototype, "listen", ([first]) => {
      if (isAnswering || Number(first?.port ?? first) !== setup.port) return;
      isAnswering = true;
      answerQuestions(takeCode);
    });
  }
}
