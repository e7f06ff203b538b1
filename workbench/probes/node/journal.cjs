// Appends each call that Node makes to SQLite to one journal, which all of a command's processes
// share. Node cannot read SQLite's counters, so the workbench replays the journal to get them.
// `programs/journal.py` describes the entries.
"use strict";

const { createHash, randomUUID } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");

// Taken now, since a program's tests may mock them later.
const { appendFileSync, copyFileSync, existsSync, openSync, readdirSync } = fs;
const { mkdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } = fs;
const PATIENCE_MS = 120_000;
const POLL_MS = 2;

/** @param {string} _key @param {any} value */
function jsonValue(_key, value) {
  if (typeof value === "bigint") return { integer: String(value) };
  if (typeof value === "number" && !Number.isFinite(value)) return { real: String(value) };
  return value;
}

/** A value as the journal holds it. @param {unknown} value */
function stored(value) {
  if (!ArrayBuffer.isView(value)) return value ?? null;
  return { blob: Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64") };
}

/** What shows whether anything else has written to a database. @param {string} file */
function versionOf(file) {
  const parts = [file, `${file}-wal`].map((each) => statSync(each, { throwIfNoEntry: false }));
  return parts.map((each) => each && [each.ino, each.size, each.mtimeMs]).join();
}

/** @param {number} pid */
function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Workers that start together must not each make a copy. @param {string} folder */
function lock(folder) {
  for (let waited = 0; waited < PATIENCE_MS; waited += POLL_MS) {
    try {
      mkdirSync(folder);
      break;
    } catch {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, POLL_MS);
    }
  }
  return () => rmSync(folder, { recursive: true, force: true });
}

class Journal {
  /** @type {number | undefined} */
  #file;

  /** @param {string} folder */
  constructor(folder) {
    this.folder = folder;
  }

  /** False once the measured command has ended, and the folder is gone. */
  get isWanted() {
    return existsSync(this.folder);
  }

  /** @param {object} entry */
  write(entry) {
    this.#file ??= openSync(path.join(this.folder, "journal.jsonl"), "a", 0o600);
    appendFileSync(this.#file, `${JSON.stringify(entry, jsonValue)}\n`);
  }

  /**
   * The copy of a database that a connection's calls are to be replayed on. Call this before
   * opening it: closing any other descriptor of a file drops the process's locks on it.
   * @param {string} given
   * @returns {{copy: string, release: () => void}}
   */
  acquire(given) {
    const folder = path.dirname(path.resolve(given));
    const direct = path.join(
      existsSync(folder) ? realpathSync(folder) : folder,
      path.basename(given),
    );
    const file = existsSync(direct) ? realpathSync(direct) : direct;
    const home = path.join(
      this.folder,
      createHash("sha256").update(file).digest("hex").slice(0, 24),
    );
    mkdirSync(home, { recursive: true });
    const record = path.join(home, "latest.json");
    const unlock = lock(path.join(home, "lock"));
    const latest = existsSync(record) ? JSON.parse(readFileSync(record, "utf8") || "{}") : {};
    const isOpen = readdirSync(home).some(
      (name) => name.endsWith(".open") && isAlive(parseInt(name)),
    );
    const isKnown =
      latest.copy && ((isOpen && existsSync(file)) || latest.version === versionOf(file));
    const copy = isKnown ? latest.copy : this.#copy(file);
    const marker = path.join(home, `${process.pid}.${randomUUID()}.open`);
    writeFileSync(marker, "");
    writeFileSync(record, JSON.stringify({ copy }));
    unlock();
    const release = () => {
      rmSync(marker, { force: true });
      if (this.isWanted) writeFileSync(record, JSON.stringify({ copy, version: versionOf(file) }));
    };
    return { copy, release };
  }

  /** For a database that is opened from memory. @param {Uint8Array} bytes */
  keep(bytes) {
    const copy = `${randomUUID()}.sqlite`;
    writeFileSync(path.join(this.folder, copy), bytes);
    return copy;
  }

  /** @param {string} file */
  #copy(file) {
    const copy = `${randomUUID()}.sqlite`;
    for (const suffix of ["", "-wal", "-journal"]) {
      if (!statSync(file + suffix, { throwIfNoEntry: false })?.isFile()) continue;
      const target = path.join(this.folder, copy + suffix);
      copyFileSync(file + suffix, target, fs.constants.COPYFILE_FICLONE);
      fs.chmodSync(target, 0o600);
    }
    return copy;
  }
}

module.exports = { Journal, stored };
