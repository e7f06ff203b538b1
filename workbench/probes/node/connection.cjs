// One watched connection. Both drivers have the same few methods.
"use strict";

const { randomUUID } = require("node:crypto");
const path = require("node:path");
const { stored } = require("./journal.cjs");

const { now } = Date; // before a test can mock it
const CONSTRAINT = 19;
const MOST_KNOWN = 20_000;
/** @type {Set<string>} */
const known = new Set();

/** Text counts as UTF-8, a number as 8 bytes and NULL as nothing. @param {any} value @returns {number} */
function bytesOf(value) {
  if (value === null || value === undefined) return 0;
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object") return 8;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  let size = 0;
  for (const key in value) size += bytesOf(value[key]);
  return size;
}

/** The innermost line that is the program's own, or else a library's. */
function caller() {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Object.assign(Error, {
    stackTraceLimit: 60,
    prepareStackTrace: (/** @type {Error} */ _, /** @type {unknown} */ sites) => sites,
  });
  /** @type {NodeJS.CallSite[]} */
  const sites = /** @type {any} */ (new Error().stack);
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  const fileOf = (/** @type {NodeJS.CallSite} */ site) => site.getFileName() ?? "node:";
  const outside = sites.filter(
    (site) => !fileOf(site).startsWith("node:") && path.dirname(fileOf(site)) !== __dirname,
  );
  const site = outside.find((each) => !fileOf(each).includes("node_modules")) ?? outside.at(-1);
  if (!site) return "";
  const file = path.basename(
    fileOf(site).startsWith("file:") ? decodeURI(fileOf(site)) : fileOf(site),
  );
  return `${file} ${site.getFunctionName() ?? "<top level>"}:${site.getLineNumber()}`;
}

/** Named values come in an object, and the rest one by one or in arrays. @param {any[]} given */
function valuesOf(given) {
  /** @type {Record<string, unknown>} */
  const named = {};
  const values = [];
  for (const each of given) {
    if (Array.isArray(each)) for (const value of each) values.push(stored(value));
    else if (each === null || typeof each !== "object" || ArrayBuffer.isView(each))
      values.push(stored(each));
    else
      for (const [name, value] of Object.entries(each))
        if (isBindable(value)) named[name] = stored(value);
  }
  return { values, named };
}

/** An object of named values may hold other things too. @param {unknown} value */
function isBindable(value) {
  return value === null || typeof value !== "object" || ArrayBuffer.isView(value);
}

/** @typedef {(run: (...given: any[]) => any, given: any[]) => any} Around */
/** What is to happen around each object's methods, by name. @type {WeakMap<object, Record<string, Around>>} */
const arounds = new WeakMap();
/** The names that are wrapped on each prototype. @type {WeakMap<object, Set<string>>} */
const wrapped = new WeakMap();

/**
 * Wraps a method for one object. It does so on the driver's own prototype, where it can, so that
 * `super` reaches the wrapper and a test's mock goes in front of it.
 * @param {any} target @param {string} name @param {Around} around
 */
function wrap(target, name, around) {
  let owner = target;
  for (let each = target; each; each = Object.getPrototypeOf(each)) {
    if (Object.hasOwn(each, name)) owner = each;
  }
  const original = owner[name];
  if (typeof original !== "function") return;
  const { writable, configurable } = Object.getOwnPropertyDescriptor(owner, name) ?? {};
  if (!writable && !configurable) owner = target;
  if (!arounds.has(target)) arounds.set(target, {});
  Object.assign(arounds.get(target) ?? {}, { [name]: around });
  const names = wrapped.get(owner) ?? new Set();
  if (names.has(name)) return;
  wrapped.set(owner, names.add(name));
  /** @this {any} @param {any[]} given */
  function value(...given) {
    const own = arounds.get(this)?.[name];
    return own ? own(original.bind(this), given) : original.apply(this, given);
  }
  const isOwn = Object.hasOwn(owner, name);
  Object.defineProperty(
    owner,
    name,
    isOwn ? { value } : { value, writable: true, configurable: true },
  );
}

class Connection {
  id = randomUUID().slice(0, 13);
  /** Queries whose rows are still being read. @type {Set<(ending?: object) => void>} */
  #reading = new Set();
  #cursors = 0;

  /** @param {InstanceType<typeof import("./journal.cjs").Journal>} journal @param {() => void} release */
  constructor(journal, release) {
    this.journal = journal;
    this.release = release;
  }

  /** @param {string} op @param {object} [fields] */
  write(op, fields) {
    this.journal.write({ op, connection: this.id, ...fields });
  }

  /** @param {number} [pages] in its file, if that is known */
  close(pages) {
    for (const tell of this.#reading) tell({ dropped: true });
    this.write("close", { pages });
    this.release();
  }

  /**
   * Runs `work`, and notes it as one call of `sql`.
   * @param {string} method @param {string} sql @param {any[]} given @param {() => any} work
   */
  call(method, sql, given, work) {
    /** @type {Record<string, any>} */
    const entry = { sql, ...valuesOf(given), rows: 0, bytes: 0, finished: method === "all" };
    entry.at = now();
    for (const tell of this.#reading) tell();
    if (!known.has(sql)) {
      if (known.size >= MOST_KNOWN) known.clear();
      known.add(sql);
      entry.caller = caller();
    }
    let result;
    try {
      result = work();
    } catch (error) {
      const { errcode, code } = /** @type {any} */ (error) ?? {};
      const constraint = errcode % 256 === CONSTRAINT || /^SQLITE_CONSTRAINT/.test(code);
      this.write(method === "exec" ? "script" : "run", { ...entry, failed: true, constraint });
      throw error;
    }
    if (method === "iterate") return this.#follow(result, entry);
    if (method === "all") Object.assign(entry, { rows: result.length, bytes: bytesOf(result) });
    if (method === "get" && result === undefined) entry.finished = true;
    else if (method === "get") Object.assign(entry, { rows: 1, bytes: bytesOf(result) });
    this.write(method === "exec" ? "script" : "run", entry);
    return result;
  }

  /** @param {any} statement @param {string} sql */
  watchStatement(statement, sql) {
    /** @type {any[]} */
    let bound = [];
    wrap(statement, "bind", (bind, given) => bind(...(bound = given)));
    for (const method of ["run", "get", "all", "iterate"]) {
      wrap(statement, method, (run, given) =>
        this.call(method, sql, given.length ? given : bound, () => run(...given)),
      );
    }
    return statement;
  }

  /**
   * A function of the program's cannot run in a replay, so its answers are noted instead.
   * @param {string} name @param {Function} compute @param {boolean} deterministic
   */
  watchFunction(name, compute, deterministic) {
    this.write("function", { name, deterministic });
    const noting = (/** @type {unknown[]} */ ...given) => {
      const result = compute(...given);
      this.write("answer", { name, given: given.map(stored), values: [stored(result)] });
      return result;
    };
    return Object.defineProperty(noting, "length", { value: compute.length });
  }

  /** @param {any} iterator @param {Record<string, any>} entry */
  #follow(iterator, entry) {
    const cursor = ++this.#cursors;
    let fetched = { rows: 0, bytes: 0 };
    const tell = (/** @type {object | undefined} */ ending = undefined) => {
      if (!this.#reading.has(tell) || !(ending || fetched.rows)) return;
      this.write("fetch", { cursor, ...fetched, ...ending });
      fetched = { rows: 0, bytes: 0 };
      if (ending) this.#reading.delete(tell);
    };
    this.write("run", { ...entry, cursor });
    this.#reading.add(tell);
    // better-sqlite3 freezes its iterators, so this one stands in front.
    const inFront = Object.create(Object.getPrototypeOf(Object.getPrototypeOf([].values())));
    inFront.statement = iterator.statement;
    inFront.next = () => {
      const step = iterator.next();
      if (step.done) {
        tell({ finished: true });
      } else {
        fetched.rows += 1;
        fetched.bytes += bytesOf(step.value);
      }
      return step;
    };
    inFront.return = () => {
      tell({ dropped: true });
      return iterator.return();
    };
    return inFront;
  }
}

module.exports = { Connection, wrap };
