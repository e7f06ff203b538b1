// Finds the connections of `node:sqlite` and better-sqlite3, and notices any other driver.
"use strict";

const { syncBuiltinESMExports } = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { Connection, wrap } = require("./connection.cjs");

/** @typedef {InstanceType<typeof import("./journal.cjs").Journal>} Journal */
/** @typedef {InstanceType<typeof Connection>} Watched */

/** Each open connection, with a way to ask for its size. @type {Map<Watched, () => number | undefined>} */
const open = new Map();
/** @param {Watched} connection @param {number} [pages] */
const close = (connection, pages) => void (open.delete(connection) && connection.close(pages));
const collected = new FinalizationRegistry(close);

/**
 * Apart from `watch`, whose closures would keep the database from being collected.
 * @param {WeakRef<any>} database @param {(database: any, sql: string) => any} firstRow
 */
function sizeOf(database, firstRow) {
  return () => {
    try {
      return Number(firstRow(database.deref(), "PRAGMA page_count").page_count);
    } catch {
      return undefined;
    }
  };
}

/** The file that a location names, or nothing for a database in memory. @param {any} location */
function fileAt(location) {
  if (location?.href) return fileURLToPath(location.href.split("?")[0]);
  const text = ArrayBuffer.isView(location)
    ? Buffer.from(/** @type {any} */ (location)).toString()
    : String(location);
  const uri = /^file:(?:\/\/[^/]*)?([^?#]*)(.*)/.exec(text);
  const file = uri ? decodeURIComponent(uri[1]) : text;
  return file === ":memory:" || uri?.[2].includes("mode=memory") ? "" : file;
}

/**
 * Opens a database through `connect`, and watches it.
 * @param {Journal} journal
 * @param {{file: string, image?: Uint8Array, opened: (file: string) => void}} source
 * @param {() => any} connect
 * @param {(database: any, sql: string) => any} firstRow runs a query that is not to be noted
 */
function watch(journal, { file, image, opened }, connect, firstRow) {
  const inMemory = { copy: image ? journal.keep(image) : null, release() {} };
  const { copy, release } = file ? journal.acquire(file) : inMemory;
  let database;
  try {
    database = connect();
  } catch (error) {
    release();
    throw error;
  }
  const connection = new Connection(journal, release);
  const foreignKeys = Boolean(firstRow(database, "PRAGMA foreign_keys").foreign_keys);
  const { sqlite } = firstRow(database, "SELECT sqlite_version() AS sqlite");
  connection.write("open", { copy, foreignKeys, node: process.versions.node, sqlite });
  open.set(connection, sizeOf(new WeakRef(database), firstRow));
  collected.register(database, connection);
  wrap(database, "prepare", (prepare, given) =>
    connection.watchStatement(prepare(...given), given[0]),
  );
  wrap(database, "exec", (exec, given) =>
    connection.call("exec", String(given[0]), [], () => exec(...given)),
  );
  wrap(database, "close", (shut) => {
    const pages = open.get(connection)?.();
    const result = shut();
    close(connection, pages);
    return result;
  });
  opened(file);
  return { database, connection };
}

/** @param {Journal} journal @param {(file: string) => void} opened */
function watchNodeSqlite(journal, opened) {
  const { emitWarning } = process;
  /** @type {any} */
  let sqlite;
  try {
    process.emitWarning = () => {}; // that it is experimental, in programs that never use it
    sqlite = require("node:sqlite");
  } catch {
    return; // this Node is older
  } finally {
    process.emitWarning = emitWarning;
  }
  const { prepare } = sqlite.DatabaseSync.prototype;
  const { get } = sqlite.StatementSync.prototype;
  /** @param {any} database @param {string} sql */
  const firstRow = (database, sql) => {
    const statement = prepare.call(database, sql);
    statement.setReturnArrays?.(false);
    return get.call(statement);
  };

  class DatabaseSync extends sqlite.DatabaseSync {
    #file;

    /** @param {any} location @param {any} [options] */
    constructor(location, options = {}) {
      super(location, { ...options, open: false });
      this.#file = fileAt(location);
      if (options.open !== false) this.open();
    }

    open() {
      if (!journal.isWanted || this.isOpen) return super.open();
      const connect = () => (super.open(), this);
      const { connection } = watch(journal, { file: this.#file, opened }, connect, firstRow);
      wrap(this, "function", (define, [name, ...rest]) => {
        const compute = connection.watchFunction(name, rest.pop(), Boolean(rest[0]?.deterministic));
        return define(name, ...rest, compute);
      });
      wrap(this, "createTagStore", (create, given) => watchTagStore(connection, create(...given)));
    }
  }
  // Before a test can mock them, so that restoring a mock does not undo this.
  for (const name of ["prepare", "exec", "close"])
    wrap(sqlite.DatabaseSync.prototype, name, (run, given) => run(...given));
  for (const name of ["run", "get", "all", "iterate"])
    wrap(sqlite.StatementSync.prototype, name, (run, given) => run(...given));
  sqlite.DatabaseSync = DatabaseSync;
  syncBuiltinESMExports();
}

/** @param {Watched} connection @param {any} store */
function watchTagStore(connection, store) {
  for (const method of ["run", "get", "all", "iterate"]) {
    wrap(store, method, (run, [parts, ...values]) =>
      connection.call(method, parts.join("?"), values, () => run(parts, ...values)),
    );
  }
  return store;
}

/**
 * Its native part, which every way of importing or bundling it loads.
 * @param {Journal} journal @param {any} addon @param {(file: string) => void} opened
 */
function watchBetterSqlite3(journal, addon, opened) {
  const { prepare } = addon.Database.prototype;
  /** @param {any} database @param {string} sql */
  const firstRow = (database, sql) => prepare.call(database, sql, {}, true, false).get();
  const Database = new Proxy(addon.Database, {
    construct(Native, given) {
      if (!journal.isWanted) return new Native(...given);
      const source = {
        file: given[2] ? "" : fileAt(given[0]),
        image: given[7] ?? undefined,
        opened,
      };
      const { database, connection } = watch(journal, source, () => new Native(...given), firstRow);
      wrap(database, "function", (define, [compute, name, ...rest]) =>
        define(connection.watchFunction(name, compute, Boolean(rest[2])), name, ...rest),
      );
      return database;
    },
  });
  return Object.create(addon, { Database: { value: Database } });
}

/** @param {Journal} journal @param {(file: string) => void} [opened] */
function watchDrivers(journal, opened = () => {}) {
  watchNodeSqlite(journal, opened);
  wrap(process, "dlopen", (load, given) => {
    load(...given);
    const [addon, file] = given;
    if (addon.exports?.StatementIterator && addon.exports.Database) {
      addon.exports = watchBetterSqlite3(journal, addon.exports, opened);
    } else if (journal.isWanted && /sqlite|libsql|turso/i.test(file.split("node_modules").at(-1))) {
      const name = file.split("node_modules").at(-1).split(path.sep).find(Boolean);
      journal.write({ op: "driver", name: `Node's ${name}` });
    }
  });
  process.on("exit", () => open.forEach((pages, connection) => close(connection, pages())));
}

exports.watchDrivers = watchDrivers;
