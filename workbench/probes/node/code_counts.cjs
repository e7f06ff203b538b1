// Counts the calls of a program's functions, and notes which lines of some files ran, with V8's
// precise coverage. No port is opened.
"use strict";

const { appendFileSync, readFileSync } = require("node:fs");
const { dirname, isAbsolute, join, sep } = require("node:path");
const { fileURLToPath } = require("node:url");

/** @typedef {import("node:inspector").Profiler.ScriptCoverage} Script */
/** @typedef {{file: string, text: string, starts: number[] | undefined}} Source */

const OURS = dirname(dirname(__dirname)) + sep;
const NAMING = /^\s*(export\s+)?(const|let|var)\s/;
const { stringify } = JSON;

/** Node may add a comment with the file's name, but any other length means that it was rewritten. @param {Script} script @param {string} file @returns {Source} */
function sourceOf(script, file) {
  let text = "";
  try {
    text = readFileSync(file, "utf8").replace(/^\uFEFF/, "");
  } catch {
    // It was made in memory, or is gone.
  }
  const [{ startOffset, endOffset }] = script.functions[0].ranges;
  const added = endOffset - text.length;
  const isAsWritten = !startOffset && added >= 0 && added <= script.url.length + 20;
  const starts = [0, ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1)];
  return { file, text, starts: isAsWritten ? starts : undefined };
}

/** @param {number[]} starts @param {number} offset */
function lineAt(starts, offset) {
  let [low, high] = [0, starts.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (starts[middle] <= offset) low = middle;
    else high = middle;
  }
  return low + 1;
}

/** A line ran if its first word did. Inner ranges come later, and so decide. @param {Script} script @param {string} text @param {number[]} starts */
function linesThatRan(script, text, starts) {
  const ran = new Uint8Array(text.length);
  for (const { ranges } of script.functions)
    for (const each of ranges) ran.fill(Number(each.count > 0), each.startOffset, each.endOffset);
  for (const [{ count, startOffset, endOffset }] of script.functions.map((each) => each.ranges)) {
    const line = lineAt(starts, startOffset);
    const before = text.slice(starts[line - 1], startOffset);
    const isDefined = NAMING.test(before) && (/=\s*$/.test(before) || endOffset > starts[line]);
    // Defining a function is not running it.
    if (isDefined) ran.fill(Number(count > 0), starts[line - 1], startOffset);
  }
  const word = /[^\s})\]]/g;
  return starts.flatMap((start, line) => {
    word.lastIndex = start;
    return ran[word.exec(text)?.index ?? -1] ? [line + 1] : [];
  });
}

/**
 * Call it before the program loads. Each call of its result gives the counts since the last.
 * @param {string[] | null} wanted the files whose lines are wanted
 * @param {boolean} countsCalls without which the program runs at nearly its own speed
 */
function countCode(wanted, countsCalls = true) {
  // Once a small function is inlined, its calls go uncounted.
  for (const flag of countsCalls ? ["--no-turbofan", "--no-maglev"] : [])
    require("node:v8").setFlagsFromString(flag);
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: countsCalls, detailed: !!wanted });
  /** @type {Map<string, Source>} */
  const sources = new Map();
  const isWanted = new Set(wanted);

  return function take() {
    /** @type {{own: Record<string, number>, dependencies: Record<string, number>, lines: Record<string, number[]>, unseen: Record<string, string>}} */
    const found = { own: {}, dependencies: {}, lines: {}, unseen: {} };
    /** @type {Script[]} */
    let scripts = [];
    session.post("Profiler.takePreciseCoverage", (error, answer) => {
      if (error) found.unseen.calls = found.unseen.lines = "another tool stopped V8's coverage";
      else scripts = answer.result;
    });
    for (const script of scripts) {
      const file = script.url.startsWith("file:") ? fileURLToPath(script.url) : script.url;
      if (!isAbsolute(file) || file.startsWith(OURS)) continue;
      const isOwn = !file.includes(`${sep}node_modules${sep}`);
      if (isOwn && !sources.has(script.scriptId))
        sources.set(script.scriptId, sourceOf(script, file));
      const { text = "", starts } = sources.get(script.scriptId) ?? {};
      const counts = isOwn ? found.own : found.dependencies;
      for (const { ranges } of script.functions) {
        const [{ count, startOffset }] = ranges;
        const place = starts ? `${file}:${lineAt(starts, startOffset)}` : file;
        if (count) counts[place] = (counts[place] ?? 0) + count;
      }
      if (isWanted.has(file) && starts)
        (found.lines[file] ??= []).push(...linesThatRan(script, text, starts));
      else if (isWanted.has(file))
        found.unseen.lines = "a changed file was rewritten before it ran";
    }
    return found;
  };
}

/** In the format that `recording/code.py` reads. @param {string} folder @param {string[] | null} wanted */
function countUntilExit(folder, wanted) {
  const path = join(folder, `${process.pid}-${require("node:crypto").randomUUID()}.code`);
  const write = (/** @type {object} */ entry) => appendFileSync(path, `${stringify(entry)}\n`);
  if (process.env.NODE_V8_COVERAGE) {
    const why = "NODE_V8_COVERAGE uses V8's one set of counters";
    return write({ unseen: { calls: why, dependency_calls: why, lines: why }, ended: true });
  }
  write({});
  const take = countCode(wanted);
  process.on("exit", () => {
    try {
      write({ ...take(), ended: true });
    } catch {
      // A file with no end is reported as that.
    }
  });
}

module.exports = { countCode, countUntilExit };
