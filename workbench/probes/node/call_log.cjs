// Appends each call that Node makes to SQLite to one call log, which all of a command's processes
// share. Node cannot read SQLite's counters, so the workbench replays the call log to get them.
// `recording/call_log.py` describes the entries.
"use strict";

// Taken now, since a program's tests may mock them later.
const { spawnSync } = require("node:child_process");
const { createHash, randomUUID } = require("node:crypto");
const fs = require("node:fs");
const { basename, dirname, join } = require("node:path");
const { fileURLToPath } = require("node:url");
const { isAnyArrayBuffer, isArrayBufferView } = require("node:util").types;
const { createContext, runInContext } = require("node:vm");

const { chmodSync, closeSync, copyFileSync, existsSync, mkdirSync, openSync, readdirSync } = fs;
const { readFileSync, readSync, rmdirSync, statSync, unlinkSync, writeFileSync, writeSync } = fs;
const realPath = fs.realpathSync.native;
const { parse, stringify } = JSON;
const { isArray } = Array;
const { keys } = Object;
const { byteLength } = Buffer;
const { base64Slice } = /** @type {any} */ (Buffer.prototype);
const kill = process.kill.bind(process);
const COPYING = { cwd: "/", env: { PATH: `/usr/bin:/bin:${process.env.PATH}` } };
const POLL_MS = 5;
const PATIENT_POLLS = 600;
const DEEPEST_CALLER = 60;
const MOST_CALLERS = 4;
const WAL_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;

/** `JSON.stringify` would call any `toJSON` that the program gave a prototype. @param {any} value @returns {string} */
function json(value) {
  if (value === null || typeof value !== "object") return stringify(value) ?? "null";
  let text = "";
  if (isArray(value)) {
    for (let n = 0; n < value.length; n++) text += (n ? "," : "") + json(value[n]);
    return `[${text}]`;
  }
  for (const key of keys(value)) {
    if (value[key] !== undefined) text += `${text && ","}${stringify(key)}:${json(value[key])}`;
  }
  return `{${text}}`;
}

/** A value as the call log holds it. What no driver can bind is null. @param {unknown} value */
function stored(value) {
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : { real: `${value}` };
  if (typeof value === "bigint") return { integer: `${value}` };
  if (isAnyArrayBuffer(value)) value = new Uint8Array(value);
  return isArrayBufferView(value) ? { blob: base64Slice.call(value) } : null;
}

/** @param {string} file */
function statusOf(file) {
  return statSync(file, { throwIfNoEntry: false });
}

/** What shows whether anything else has written to a database. @param {string} file */
function versionOf(file) {
  const parts = [file, `${file}-wal`].map(statusOf);
  return parts.map((each) => each && [each.ino, each.size, each.mtimeMs]).join();
}

/**
 * A database's size at its last commit. Asking SQLite would take a lock, and be seen by the
 * program's logger. The log may be opened, since SQLite keeps no lock on it.
 * @param {string} file
 */
function committedBytes(file) {
  let bytes = statusOf(file)?.size;
  let log;
  try {
    log = openSync(`${file}-wal`, "r");
  } catch {
    return bytes;
  }
  const header = Buffer.alloc(WAL_HEADER_BYTES);
  const frame = Buffer.alloc(FRAME_HEADER_BYTES);
  readSync(log, header, 0, header.length, 0);
  const [pageBytes, salt] = [header.readUInt32BE(8), header.readBigUInt64BE(16)];
  for (let at = header.length; pageBytes; at += frame.length + pageBytes) {
    const isWhole = readSync(log, frame, 0, frame.length, at) === frame.length;
    if (!isWhole || frame.readBigUInt64BE(8) !== salt) break; // the rest is of an earlier log
    bytes = frame.readUInt32BE(4) * pageBytes || bytes; // only a commit's frame has a size
  }
  closeSync(log);
  return bytes;
}

/**
 * On Unix, closing any descriptor of a file drops all of the process's locks on it, and any thread
 * or driver may hold one. So another process does the reading. It neither takes nor awaits a lock.
 * @param {string} source @param {string} target
 */
function copyFile(source, target) {
  if (process.platform === "win32") return copyFileSync(source, target);
  const { status } = spawnSync("cp", [source, target], { ...COPYING, stdio: "ignore" });
  if (status === 0) chmodSync(target, 0o600);
  else if (existsSync(source)) throw new Error("cannot copy a database");
}

/** @param {number} pid */
function isAlive(pid) {
  try {
    return kill(pid, 0);
  } catch {
    return false;
  }
}

/** @type {((depth: number) => NodeJS.CallSite[]) | undefined} */
let callSites;
let callerDepth = DEEPEST_CALLER;

/** The innermost lines that are the program's own, or else a library's, as `callers.py` gives them. */
function caller() {
  // Another context has another `Error`, so the program's hooks and limits stay as they are.
  callSites ??= runInContext(
    `Error.prepareStackTrace = (_, sites) => sites;
    (depth) => { Error.stackTraceLimit = depth; return new Error().stack; }`,
    createContext(Object.create(null)),
    { filename: __filename },
  );
  const sites = callSites?.(callerDepth) ?? [];
  let found = -1;
  for (let depth = 0; depth < sites.length; depth++) {
    const file = sites[depth].getFileName();
    if (!file || file.startsWith("node:") || file.startsWith(__dirname)) continue;
    found = depth;
    if (file.includes("node_modules")) continue;
    if (depth + MOST_CALLERS > callerDepth && callerDepth < DEEPEST_CALLER) break;
    callerDepth = depth + MOST_CALLERS; // each frame costs time, and the next call may be as deep
    const own = sites.slice(depth, callerDepth).filter((site) => !isALibrarys(site));
    return own.map(placeOf).join("\n");
  }
  if (callerDepth >= DEEPEST_CALLER) return found < 0 ? "" : placeOf(sites[found]);
  callerDepth = DEEPEST_CALLER;
  return caller();
}

/** @param {NodeJS.CallSite} site */
function placeOf(site) {
  const file = site.getFileName() ?? "";
  const path = file.startsWith("file:") ? fileURLToPath(file) : file;
  const name = site.getFunctionName() ?? "<top level>";
  return `${basename(path)} ${name}:${site.getLineNumber()}\t${path}`;
}

/** @param {NodeJS.CallSite} site */
function isALibrarys(site) {
  const file = site.getFileName();
  return !file || file.startsWith(__dirname) || /^node:|node_modules/.test(file);
}

class CallLog {
  /** @type {number | undefined} */
  #file;
  #hasStopped = false;
  databases = /(?:)/; // the files that count

  /** @param {string} folder */
  constructor(folder) {
    this.folder = folder;
  }

  /** Does some of the probe's work, which must never fail the program. @template T @param {() => T} work */
  attempt(work) {
    if (this.#hasStopped) return undefined;
    try {
      return work();
    } catch (error) {
      this.#hasStopped = true;
      this.reportFault(error);
      return undefined;
    }
  }

  /** By deleting a file, which works on a full disk too. @param {unknown} error */
  reportFault(error) {
    void error;
    try {
      unlinkSync(join(this.folder, "intact"));
    } catch {
      // Another process has said so, or the command has ended and its folder is gone.
    }
  }

  /** @returns {string | undefined} */
  caller() {
    return caller();
  }

  /** @param {object} entry */
  write(entry) {
    this.#file ??= openSync(join(this.folder, "journal.jsonl"), "a", 0o600);
    const line = `${json(entry)}\n`;
    if (writeSync(this.#file, line) < byteLength(line)) throw new Error("the disk is full");
  }

  /**
   * The copy of a database that a connection's calls are to be replayed on. Call this before the
   * connection's first statement. `release` gives the database's size, if that is known.
   * @param {string} given
   * @returns {{copy: string | null, release: () => number | undefined}}
   */
  acquire(given) {
    const file = existsSync(given)
      ? realPath(given)
      : join(realPath(dirname(given)), basename(given));
    const inode = statusOf(file)?.ino;
    const name = createHash("sha256").update(this.#firstNameOf(file)).digest("hex").slice(0, 24);
    const home = this.#subfolder(name);
    const record = join(home, "latest.json");
    const marker = join(home, `${process.pid}.${randomUUID()}.open`);
    const copy = this.#alone(home, () => {
      const latest = existsSync(record) ? parse(readFileSync(record, "utf8") || "{}") : {};
      const isOpen = readdirSync(home).some(
        (each) => each.endsWith(".open") && isAlive(parseInt(each)),
      );
      const isSameFile = (latest.inode ?? inode) === inode;
      const isKnown = latest.copy && ((isOpen && isSameFile) || latest.version === versionOf(file));
      const copy = isKnown ? latest.copy : this.#copy(file);
      writeFileSync(marker, "");
      writeFileSync(record, json({ copy, inode }));
      return copy;
    });
    const release = () => {
      const isSameFile = statusOf(file)?.ino === inode;
      this.#alone(home, () => {
        unlinkSync(marker);
        if (isSameFile) writeFileSync(record, json({ copy, inode, version: versionOf(file) }));
      });
      return isSameFile ? committedBytes(file) : undefined;
    };
    return { copy, release };
  }

  /** For a database that is opened from memory. @param {Uint8Array} [image] */
  keep(image) {
    const copy = image ? `${randomUUID()}.sqlite` : null;
    if (copy && image) writeFileSync(join(this.folder, copy), image, { mode: 0o600 });
    return { copy, release: () => undefined };
  }

  /** @param {string} name */
  #subfolder(name) {
    const folder = join(this.folder, name);
    if (statSync(this.folder)) mkdirSync(folder, { recursive: true }); // but never its parent
    return folder;
  }

  /** Hard links are one database, and share its copy. @param {string} file */
  #firstNameOf(file) {
    const identityOf = (/** @type {string} */ path) => {
      const status = statusOf(path);
      return status && `${status.dev}-${status.ino}`;
    };
    const record = join(this.#subfolder("names"), `${identityOf(file)}`);
    const first = existsSync(record) && readFileSync(record, "utf8");
    if (first && existsSync(first) && identityOf(first) === identityOf(file)) return first;
    writeFileSync(record, file);
    return file;
  }

  /**
   * Workers that start together must not each make a copy. One is waited for only while its copy
   * grows, since it may have been killed.
   * @template T @param {string} home @param {() => T} work
   */
  #alone(home, work) {
    const lock = join(home, "lock");
    for (let polls = 0, copied = 0; polls < PATIENT_POLLS; polls++) {
      try {
        mkdirSync(lock);
        break;
      } catch (error) {
        if (/** @type {any} */ (error).code !== "EEXIST") throw error;
      }
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, POLL_MS);
      if (polls === PATIENT_POLLS - 1) {
        const before = copied;
        copied = this.#copiedBytes();
        if (copied > before) polls = 0;
      }
    }
    try {
      return work();
    } finally {
      if (existsSync(lock)) rmdirSync(lock);
    }
  }

  #copiedBytes() {
    const copies = readdirSync(this.folder).filter((name) => name.includes(".sqlite"));
    return copies.reduce((sum, name) => sum + (statusOf(join(this.folder, name))?.size ?? 0), 0);
  }

  /** The journals come last, so that they can undo or redo what changed meanwhile. @param {string} file */
  #copy(file) {
    const copy = `${randomUUID()}.sqlite`;
    for (const suffix of ["", "-wal", "-journal"]) {
      const status = statusOf(file + suffix);
      if (status?.isFile() && status.size)
        copyFile(file + suffix, join(this.folder, copy + suffix));
    }
    return copy;
  }
}

module.exports = { CallLog, stored };
