// One watched connection, and its statements. Both drivers have the same few methods.
"use strict";

const { randomUUID } = require("node:crypto");
const { isAnyArrayBuffer, isArrayBufferView, isProxy } = require("node:util").types;
const { intercept, isObject, isOfSqlite, overheard, own, readThrough } = require("./intercept.cjs");
const { stored } = require("./call_log.cjs");

/** @typedef {InstanceType<typeof import("./call_log.cjs").CallLog>} CallLog */
/** @typedef {import("./intercept.cjs").Outcome} Outcome */
/** How a driver takes its values. @typedef {{spreadsArrays?: boolean, bindsArrayBuffers?: boolean}} Binding */
/** @typedef {{values: unknown[], named: Record<PropertyKey, unknown>}} Values */
/** @typedef {{rows: number, bytes: number, tell: (ending?: object) => void}} Reading */

// Taken now, since a program's tests may mock them later.
const { now } = Date;
const { byteLength } = Buffer;
const { isArray } = Array;
const { keys } = Object;
const { apply, getOwnPropertyDescriptor, getPrototypeOf } = Reflect;
const blobLength = /** @type {() => number} */ (
  getOwnPropertyDescriptor(getPrototypeOf(Uint8Array.prototype) ?? {}, "byteLength")?.get
);
const READING_METHODS = ["run", "get", "all", "iterate"];
/** SQLite's result codes that matter to a replay. @type {Record<number, string>} */
const CODES = { 1: "ERROR", 18: "TOOBIG", 19: "CONSTRAINT", 20: "MISMATCH" };
/** @type {Record<number, string>} */
const LOCKS = { 5: "BUSY", 6: "LOCKED" };

/** Each open connection, by the driver's object. @type {WeakMap<object, Connection>} */
const connections = new WeakMap();
/** Statements and tag stores. @type {WeakMap<object, {connection: Connection, sql: string, bound?: Values}>} */
const statements = new WeakMap();
/** By iterator. @type {WeakMap<object, Reading>} */
const readings = new WeakMap();
/** @type {Set<Connection>} */
const open = new Set();
const collected = new FinalizationRegistry((/** @type {Connection} */ connection) =>
  connection.callLog.attempt(() => connection.close()),
);
/** What the program's functions have thrown, which a replay throws too. */
const thrownByFunctions = new WeakSet();

/** Text counts as UTF-8, a number as 8 bytes and NULL as nothing. @param {any} value @returns {number} */
function bytesOf(value) {
  if (value === null || value === undefined) return 0;
  if (typeof value === "string") return byteLength(value);
  if (typeof value !== "object") return 8;
  if (isArrayBufferView(value)) return apply(blobLength, value, []);
  let size = 0;
  if (isArray(value)) for (let n = 0; n < value.length; n++) size += bytesOf(value[n]);
  else for (const key of keys(value)) size += bytesOf(value[key]);
  return size;
}

/**
 * Named values come in an object, and the rest one by one or in arrays. Those behind a getter or
 * a Proxy are filled in when the driver reads them.
 * @param {any[]} given @param {Binding} binding @param {CallLog} callLog @returns {Values}
 */
function valuesOf(given, binding, callLog) {
  /** @type {Values} */
  const { values, named } = { values: [], named: Object.create(null) };
  for (let n = 0; n < given.length; n++) {
    const each = given[n];
    const isBlob = isArrayBufferView(each) || (binding.bindsArrayBuffers && isAnyArrayBuffer(each));
    if (!isObject(each) || isBlob) {
      values[values.length] = stored(each);
    } else if (binding.spreadsArrays && !isProxy(each) && isArray(each)) {
      const start = values.length;
      values.length += each.length;
      given[n] = readThrough(each, (key, value) => {
        const place = typeof key === "string" ? Number(key) : -1;
        if (place >= 0) callLog.attempt(() => (values[start + place] = stored(value)));
      });
    } else if (binding.spreadsArrays || n === 0) {
      given[n] = readThrough(each, (key, value) =>
        callLog.attempt(() => (named[key] = stored(value))),
      );
    }
  }
  return { values, named };
}

/** Without its message, which may quote a value. @param {any} error */
function failureOf(error) {
  const code = isOfSqlite(error)
    ? ({ ...CODES, ...LOCKS }[own(error, "errcode") % 256] ?? own(error, "code").split("_")[1])
    : "";
  const isRepeatable = Object.values(CODES).includes(code) || thrownByFunctions.has(error);
  return {
    failed: true,
    constraint: code === "CONSTRAINT",
    refused: !isRepeatable,
    locked: code === "BUSY" || code === "LOCKED",
  };
}

class Connection {
  isClosed = false; // by the program
  #id = "";
  #cursors = 0;
  /** Queries whose rows are still being read. @type {Set<Reading>} */
  #reading = new Set();
  /** @type {() => number | undefined} */
  #release = () => undefined;

  /**
   * @param {CallLog} callLog @param {Binding} binding
   * @param {{file: string, foreignKeys: boolean, sqlite: string}} about
   */
  constructor(callLog, binding, about) {
    this.callLog = callLog;
    this.binding = binding;
    this.about = about;
  }

  /** @param {object} database the driver's, just opened @param {Uint8Array} [image] its bytes */
  watch(database, image) {
    connections.set(database, this);
    collected.register(database, this);
    this.#open(image);
  }

  /** Its whole database is now one in memory. @param {Uint8Array} image */
  replace(image) {
    this.close();
    this.about.file = "";
    this.#open(image);
  }

  /** @param {Uint8Array} [image] */
  #open(image) {
    if (!this.callLog.databases.test(this.about.file || ":memory:")) return;
    const { file, foreignKeys, sqlite } = this.about;
    const { copy, release } = file ? this.callLog.acquire(file) : this.callLog.keep(image);
    this.#id = randomUUID().slice(0, 13);
    this.#release = release;
    open.add(this);
    this.write("open", { copy, foreignKeys, memory: !file, node: process.versions.node, sqlite });
  }

  /** @param {string} op @param {object} [fields] */
  write(op, fields) {
    if (!open.has(this)) this.#open(); // it was used after the process said that it would exit
    if (open.has(this)) this.callLog.write({ op, connection: this.#id, ...fields });
  }

  close() {
    if (!open.has(this)) return;
    for (const reading of this.#reading) reading.tell({ dropped: true });
    this.write("close", { size: this.#release() });
    open.delete(this);
  }

  /**
   * Notes one call of `sql`, once it has run: so after any other whose lock it waited for.
   * @param {string} method @param {string} sql @param {Values} values @returns {Outcome}
   */
  call(method, sql, values) {
    const op = method === "exec" ? "script" : "run";
    /** @type {Record<string, any>} */
    const entry = { sql, ...values, rows: 0, bytes: 0, finished: false, at: now() };
    entry.caller = this.callLog.caller();
    for (const reading of this.#reading) reading.tell();
    return {
      threw: (error) => this.write(op, { ...entry, took: now() - entry.at, ...failureOf(error) }),
      returned: (result) => {
        if (method === "iterate") {
          entry.cursor = this.#follow(result);
        } else if (method === "all" || method === "get") {
          entry.rows = method === "all" ? result.length : Number(result !== undefined);
          entry.bytes = bytesOf(result);
          entry.finished = method === "all" || result === undefined;
        }
        entry.took = now() - entry.at;
        this.write(op, entry);
      },
    };
  }

  /**
   * A function of the program's cannot run in a replay, so its answers are noted instead.
   * @param {string} name @param {Function} compute
   */
  noting(name, compute) {
    const { callLog } = this;
    return overheard(
      compute,
      (_, value) => value,
      (self, inputs) => {
        const given = callLog.attempt(() => inputs.map(stored));
        let answer;
        try {
          answer = apply(compute, self, inputs);
        } catch (error) {
          if (isObject(error)) thrownByFunctions.add(error);
          callLog.attempt(() =>
            this.write("answer", { name, given, values: [null], failed: true }),
          );
          throw error; // node-do-not-add-exception-line
        }
        callLog.attempt(() => this.write("answer", { name, given, values: [stored(answer)] }));
        return answer;
      },
    );
  }

  /** @param {object} iterator */
  #follow(iterator) {
    const cursor = ++this.#cursors;
    /** @type {Reading} */
    const reading = {
      rows: 0,
      bytes: 0,
      tell: (ending) => {
        if (!this.#reading.has(reading) || !(ending || reading.rows)) return;
        this.write("fetch", { cursor, rows: reading.rows, bytes: reading.bytes, ...ending });
        reading.rows = reading.bytes = 0;
        if (ending) this.#reading.delete(reading);
      },
    };
    this.#reading.add(reading);
    readings.set(iterator, reading);
    intercept(this.callLog, iterator, "next", observeNext);
    intercept(this.callLog, iterator, "return", (self) => ({
      returned: () => readings.get(self)?.tell({ dropped: true }),
    }));
    return cursor;
  }
}

/** @param {object} iterator @returns {Outcome | undefined} */
function observeNext(iterator) {
  const reading = readings.get(iterator);
  return (
    reading && {
      returned(step) {
        if (step.done) return reading.tell({ finished: true });
        reading.rows += 1;
        reading.bytes += bytesOf(step.value);
      },
      threw(error) {
        if (!isOfSqlite(error) && !thrownByFunctions.has(error)) return; // it can go on
        const failure = failureOf(error);
        reading.tell({ ...failure, [failure.refused ? "dropped" : "finished"]: true });
      },
    }
  );
}

/** SQLite reads no further. @param {string} sql */
function beforeNul(sql) {
  return sql.includes("\0") ? sql.slice(0, sql.indexOf("\0")) : sql;
}

/** @param {CallLog} callLog @param {object} prototype */
function watchStatements(callLog, prototype) {
  for (const method of READING_METHODS) {
    intercept(callLog, prototype, method, (self, given) => {
      const known = statements.get(self);
      if (!known || known.connection.isClosed) return undefined;
      const { connection, sql, bound } = known;
      return connection.call(method, sql, bound ?? valuesOf(given, connection.binding, callLog));
    });
  }
  intercept(callLog, prototype, "bind", (self, given) => {
    const known = statements.get(self);
    const bound = known && valuesOf(given, known.connection.binding, callLog);
    return known && { returned: () => void (known.bound = bound) };
  });
}

/** `node:sqlite` runs the text of a template, with a `?` for each of its values. @param {CallLog} callLog @param {object} store */
function watchTagStores(callLog, store) {
  for (const method of READING_METHODS) {
    intercept(callLog, store, method, (self, given) => {
      const connection = statements.get(self)?.connection;
      if (!connection || connection.isClosed || isProxy(given[0]) || !isArray(given[0])) return;
      const parts = Array.from({ length: given[0].length }, (_, n) => own(given[0], n));
      if (parts.some((part) => typeof part !== "string")) return;
      const values = { values: given.slice(1).map(stored), named: {} };
      return connection.call(method, beforeNul(parts.join("?")), values);
    });
  }
}

/**
 * Watches the methods of a driver's connections, and gives a way to watch more.
 * @param {CallLog} callLog @param {object} prototype
 * @param {(statement: any, sql: string) => string} sqlOf what the driver prepared of the text
 */
function watchConnections(callLog, prototype, sqlOf) {
  /** @param {PropertyKey} name @param {(connection: Connection, given: any[]) => Outcome | void} observe */
  const watch = (name, observe) =>
    intercept(callLog, prototype, name, (self, given) => {
      const connection = connections.get(self);
      return connection && !connection.isClosed ? observe(connection, given) : undefined;
    });
  watch("prepare", (connection, given) => ({
    returned(statement) {
      statements.set(statement, { connection, sql: sqlOf(statement, beforeNul(given[0])) });
    },
  }));
  watch("createTagStore", (connection) => ({
    returned(store) {
      statements.set(store, { connection, sql: "" });
      watchTagStores(callLog, store);
    },
  }));
  watch("exec", (connection, given) => {
    if (typeof given[0] !== "string") return undefined;
    return connection.call("exec", beforeNul(given[0]), { values: [], named: {} });
  });
  for (const name of ["close", Symbol.dispose]) {
    watch(name, (connection) => ({
      returned() {
        connection.isClosed = true;
        connection.close();
      },
    }));
  }
  return watch;
}

function closeAll() {
  for (const connection of open) connection.close();
}

module.exports = { Connection, closeAll, watchConnections, watchStatements };
