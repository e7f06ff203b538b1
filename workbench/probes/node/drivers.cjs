// Finds the connections of `node:sqlite` and better-sqlite3, and notices any other driver.
// Nothing of ours is ever run on them: what we need to know, a connection of our own tells us.
"use strict";

const { existsSync } = require("node:fs");
const { isBuiltin, syncBuiltinESMExports } = require("node:module");
const { resolve, sep } = require("node:path");
const { fileURLToPath } = require("node:url");
const { isUint8Array } = require("node:util").types;
const { Connection, closeAll, watchConnections, watchStatements } = require("./connection.cjs");
const { intercept, isObject, overheard, own, withoutWarnings } = require("./intercept.cjs");

/** @typedef {InstanceType<typeof import("./call_log.cjs").CallLog>} CallLog */

const { apply, defineProperty, getPrototypeOf, set, setPrototypeOf } = Reflect;
const decoder = new TextDecoder();
const DEFAULTS = "SELECT sqlite_version() AS sqlite, foreign_keys FROM pragma_foreign_keys";

/** The file that a location names, or nothing for a database in memory. @param {string} location */
function fileAt(location) {
  location = location.split("\0")[0];
  // better-sqlite3 takes a URI for a plain name, unless it is told otherwise.
  const uri = existsSync(location) ? null : /^file:(?:\/\/[^/]*)?([^?#]*)(.*)/s.exec(location);
  const file = uri ? unescapePath(uri[1]) : location;
  const isInMemory =
    !file || file === ":memory:" || /[?&](mode=memory|vfs=memdb)/.test(uri?.[2] ?? "");
  return isInMemory ? "" : resolve(file);
}

/** @param {string} path of a URI, in which SQLite lets a stray `%` stand */
function unescapePath(path) {
  const plain = decodeURIComponent(path.replace(/%(?![0-9a-f]{2})/gi, "%25"));
  return /^\/[a-z]:/i.test(plain) && sep === "\\" ? fileURLToPath(`file://${path}`) : plain;
}

/** Puts a stand-in for an options object, and gives what the driver reads. @param {any[]} given @param {number} place */
function optionsAt(given, place) {
  /** @type {Record<PropertyKey, any>} */
  const read = Object.create(null);
  if (isObject(given[place]) && !isUint8Array(given[place])) {
    given[place] = overheard(given[place], (key, value) => (read[key] = value));
  }
  return read;
}

/**
 * Calls `loaded` once the program has loaded one of Node's modules, in whichever way. Loading it
 * ourselves would take away, or add, the warning that it is experimental.
 * @param {string} name @param {() => void} loaded
 */
function whenLoaded(name, loaded) {
  const list = /** @type {any} */ (process).moduleLoadList ?? [];
  let isHeard = false;
  /** @type {ProxyHandler<object>} */
  const traps = {
    set(target, key, value, receiver) {
      isHeard = true;
      const isSet = set(target, key, value, receiver);
      if (value === `NativeModule ${name}`) {
        setPrototypeOf(list, Array.prototype);
        loaded();
      }
      return isSet;
    },
  };
  // Node appends to this list before it hands a module over, and a prototype hears of new items.
  setPrototypeOf(list, new Proxy(Object.create(Array.prototype), traps));
  require("node:constants"); // which shows whether this Node does so
  if (isHeard && !list.includes(`NativeModule ${name}`)) return;
  setPrototypeOf(list, Array.prototype);
  if (isBuiltin(`node:${name}`)) withoutWarnings(loaded);
  syncBuiltinESMExports();
}

/** @param {CallLog} callLog @param {(file: string) => void} opened */
function watchNodeSqlite(callLog, opened) {
  /** @type {any} */
  const driver = require("node:sqlite");
  const scratch = new driver.DatabaseSync(":memory:");
  const { sqlite } = scratch.prepare("SELECT sqlite_version() AS sqlite").get();
  const { value } = scratch.prepare("SELECT ? AS value").get(new ArrayBuffer(1));
  const binding = { bindsArrayBuffers: value !== null };
  scratch.close();

  /** How to watch each database when it is opened. @type {WeakMap<object, () => void>} */
  const openers = new WeakMap();
  const { prototype } = driver.DatabaseSync;
  intercept(callLog, driver, "DatabaseSync", (_, given) => {
    const bytes = isUint8Array(given[0]) && decoder.decode(given[0]);
    const [url, options] = [optionsAt(given, 0), optionsAt(given, 1)];
    return {
      returned(database) {
        const location = url.href ?? (bytes === false ? given[0] : bytes);
        const foreignKeys = options.enableForeignKeyConstraints !== false;
        openers.set(database, () => {
          const file = fileAt(location);
          new Connection(callLog, binding, { file, foreignKeys, sqlite }).watch(database);
          opened(file);
        });
        if (options.open !== false) openers.get(database)?.();
      },
    };
  });
  intercept(callLog, prototype, "open", (self) => ({ returned: () => openers.get(self)?.() }));
  watchStatements(callLog, driver.StatementSync.prototype);
  const watch = watchConnections(callLog, prototype, (statement, sql) => {
    try {
      return sql.includes(";") ? statement.sourceSQL : sql; // it drops all but the first statement
    } catch {
      return sql; // there was none
    }
  });
  watch("function", (connection, given) => {
    const [name, place] = [given[0], given.length < 3 ? 1 : 2];
    if (typeof given[place] !== "function") return undefined;
    const options = place === 2 ? optionsAt(given, 1) : {};
    given[place] = connection.noting(name, given[place]);
    return {
      returned: () =>
        connection.write("function", { name, deterministic: !!options.deterministic }),
    };
  });
  watch("applyChangeset", (connection) => ({
    returned: () => connection.write("gap", { name: "a changeset that was applied" }),
  }));
  watch("deserialize", (connection, given) => {
    const options = optionsAt(given, 1);
    return {
      returned() {
        if ((options.dbName ?? "main") === "main") connection.replace(given[0]);
        else connection.write("gap", { name: "a database that was deserialized" });
      },
    };
  });
}

/**
 * Its native part, which every way of importing or bundling it loads.
 * @param {CallLog} callLog @param {any} addon @param {(file: string) => void} opened
 */
function watchBetterSqlite3(callLog, addon, opened) {
  const Native = addon.Database;
  const { prepare, close } = Native.prototype;
  const { get } = addon.Statement.prototype;
  /** @type {{sqlite: string, foreign_keys: number} | undefined} */
  let defaults;
  /** Not before the program's first connection, which sets the addon up. */
  function askForDefaults() {
    const scratch = new Native(":memory:", "", true, false, false, 0, null, null, null, null);
    const row = apply(get, apply(prepare, scratch, [DEFAULTS, {}, false, false]), []);
    apply(close, scratch, []);
    return row;
  }
  intercept(callLog, addon, "Database", (_, given) => ({
    returned(database) {
      const [name, isInMemory, image, descriptor] = [given[0], given[2], given[7], given[8]];
      const { sqlite, foreign_keys } = (defaults ??= askForDefaults());
      const path = typeof descriptor === "number" ? `/dev/fd/${descriptor}` : name;
      const about = { file: isInMemory ? "" : fileAt(path), foreignKeys: !!foreign_keys, sqlite };
      new Connection(callLog, { spreadsArrays: true }, about).watch(database, image ?? undefined);
      opened(about.file);
    },
  }));
  watchStatements(callLog, addon.Statement.prototype);
  const watch = watchConnections(callLog, Native.prototype, (_, sql) => sql);
  watch("function", (connection, given) => {
    const [name, deterministic] = [given[1], given[4]];
    given[0] = connection.noting(name, given[0]);
    return { returned: () => connection.write("function", { name, deterministic }) };
  });
}

/** After the program's own listeners, which may still run SQL, and without being one. @param {CallLog} callLog */
function closeAtExit(callLog) {
  const before = own(process, "emit");
  /** @this {unknown} @param {unknown[]} given */
  function emit(...given) {
    try {
      return apply(before ?? /** @type {any} */ (getPrototypeOf(process)).emit, this, given);
    } finally {
      if (given[0] === "exit") callLog.attempt(closeAll);
    }
  }
  defineProperty(process, "emit", { value: emit, writable: true, configurable: true });
}

/** @param {CallLog} callLog @param {(file: string) => void} [opened] */
function watchDrivers(callLog, opened = () => {}) {
  whenLoaded("sqlite", () => callLog.attempt(() => watchNodeSqlite(callLog, opened)));
  intercept(callLog, process, "dlopen", (_, given) => ({
    returned() {
      const [addon, file] = [own(given[0], "exports"), given[1]];
      const place = typeof file === "string" ? (file.split("node_modules").at(-1) ?? "") : "";
      if (own(addon, "StatementIterator") && own(addon, "Database")) {
        watchBetterSqlite3(callLog, addon, opened);
      } else if (/sqlite|libsql|turso/i.test(place)) {
        callLog.write({ op: "driver", name: `Node's ${place.split(sep).find(Boolean)}` });
      }
    },
  }));
  closeAtExit(callLog);
}

exports.watchDrivers = watchDrivers;
