// Carries the probes into the program's children and workers, whatever environment it gives them.
"use strict";

const childProcess = require("node:child_process");
const { basename, delimiter, join } = require("node:path");
const threads = require("node:worker_threads");
const { intercept, isObject, overheard, own, withoutWarnings } = require("./intercept.cjs");

/** @typedef {InstanceType<typeof import("./call_log.cjs").CallLog>} CallLog */
/** @typedef {Record<string, string | undefined>} Environment */

const { entries } = Object;
const PRELOAD = `--require "${join(__dirname, "preload.cjs").replace(/[\\"]/g, "\\$&")}"`;
const VARIABLES = entries(process.env).filter(([name]) => name.startsWith("WORKBENCH_"));
const STARTUP = process.env.WORKBENCH_STARTUP;
const CARRIER = /^(NODE_OPTIONS|PYTHONPATH|WORKBENCH_[A-Z]+)(?:=|$)/;
const SHELL = /^((ba|da|a|k|z)?sh|cmd)$/;
const SHELL_WORD = /(?:"[^"]*"|'[^']*'|[^\s;&|()`])+|[;&|()`\n]/g;
/** Words after which a command follows. */
const PREFIX =
  /^(env|exec|command|export|time|timeout|nice|nohup|xargs|if|then|else|do|while|[!{])$/;

/** The variables to set so that the probes start. @param {Environment} environment */
function lacking(environment) {
  const { NODE_OPTIONS: options = "", PYTHONPATH: path = "" } = environment;
  const missing = VARIABLES.filter(([name]) => environment[name] === undefined);
  if (!options.includes(PRELOAD)) missing.push(["NODE_OPTIONS", `${PRELOAD} ${options}`.trim()]);
  if (STARTUP && path.split(delimiter)[0] !== STARTUP) {
    missing.push(["PYTHONPATH", path ? STARTUP + delimiter + path : STARTUP]);
  }
  return missing;
}

/** A copy that has them. It reads each of the program's values once, in Node's stead. @param {object} given */
function completed(given) {
  /** @type {Environment} */
  const environment = Object.create(null);
  for (const [name, value] of entries(given)) environment[name] = `${value}`;
  for (const [name, value] of lacking(environment)) environment[name] = value;
  return environment;
}

/** Why a command's SQL could not be seen, or nothing. @param {string[]} words @returns {string} */
function obstacleIn(words) {
  let prefix = "";
  for (const [place, word] of words.entries()) {
    const program = basename(word).replace(/\.exe$/i, "");
    const rest = () => words.slice(place + 1);
    const variable = CARRIER.exec(word)?.[1];
    if (variable && !word.includes(`$${variable}`) && !word.includes(`\${${variable}`)) {
      if (prefix !== "export" || word.includes("=")) return `a command that replaces ${variable}`;
    } else if (prefix === "env" && /^(-|-[a-z0]*i[a-z0]*|--ignore-environment)$/.test(word)) {
      return "env -i";
    } else if (PREFIX.test(program) || program === "unset") {
      prefix = program;
    } else if (SHELL.test(program)) {
      return obstacleInShell(rest());
    } else if (program === "sqlite3") {
      return /^--?(version|help)$/.test(rest()[0]) ? "" : "the sqlite3 shell";
    } else if (/^(python|pypy)[\d.]*[a-z]?$/.test(program)) {
      return isolatesPython(rest()) ? "Python with -I, -E or -S" : "";
    } else if (program === "node") {
      const isConfined = rest().some((each) => /^--(experimental-)?permission$/.test(each));
      return isConfined ? "Node with --permission" : "";
    } else if (prefix === "env" && /^(-u|--unset=)./.test(word)) {
      return obstacleIn(["env", word.replace(/^(-u|--unset=)/, ""), ...rest()]);
    } else if (!/^(\w+=|-|\d)/.test(word) && words[place - 1] !== "-u" && prefix !== "unset") {
      return "";
    }
  }
  return "";
}

/** @param {string[]} given a shell's arguments */
function obstacleInShell(given) {
  const option = given.findIndex((word) => /^(-[a-z]*c[a-z]*|\/c)$/.test(word));
  /** @type {string[][]} */
  const commands = [[]];
  for (const word of (option < 0 ? null : given[option + 1]?.match(SHELL_WORD)) ?? []) {
    if (/^[;&|()`\n]$/.test(word)) commands.push([]);
    else commands.at(-1)?.push(word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  }
  return commands.map(obstacleIn).find(Boolean) ?? "";
}

/** Python's own options end at the script, or at `-c` or `-m`. @param {string[]} given */
function isolatesPython(given) {
  for (let n = 0; n < given.length && /^-./.test(given[n]); n++) {
    const [, flags, last, attached] = /^-([^cmWX-]*)([cmWX-]?)(.*)/s.exec(given[n]) ?? [];
    if (/[IES]/.test(flags)) return true;
    if (last === "c" || last === "m") return false;
    if (last && !attached) n++;
  }
  return false;
}

/** @param {CallLog} callLog */
function followChildren(callLog) {
  /** @param {string} obstacle */
  function cannotFollow(obstacle) {
    if (obstacle) callLog.write({ op: "unseen", name: `a child was not followed: ${obstacle}` });
  }

  /** Node has read the program's options by now, into an object of its own. @param {any} options */
  function prepare(options) {
    const [pairs, file, words] = ["envPairs", "file", "args"].map((key) => own(options, key));
    if (!Array.isArray(pairs) || !Array.isArray(words)) return "";
    const names = pairs.map((pair) => pair.slice(0, pair.indexOf("=", 1)));
    const values = names.map((name, n) => [name, pairs[n].slice(name.length + 1)]);
    for (const [name, value] of lacking(Object.fromEntries(values))) {
      pairs[names.includes(name) ? names.indexOf(name) : pairs.length] = `${name}=${value}`;
    }
    return obstacleIn([file, ...words.slice(1)]);
  }

  // Every function of `child_process` ends in one of these two.
  intercept(callLog, childProcess.ChildProcess.prototype, "spawn", (child, given) => {
    const obstacle = prepare(given[0]);
    return { returned: () => child.pid && cannotFollow(obstacle) };
  });
  const binding = withoutWarnings(() => /** @type {any} */ (process).binding("spawn_sync"));
  intercept(callLog, binding, "spawn", (_, given) => {
    const obstacle = prepare(given[0]);
    return { returned: (result) => result.pid && cannotFollow(obstacle) };
  });

  intercept(callLog, process, "execve", (_, given) => {
    const environment = given[2] ?? process.env;
    const hasProbe = own(environment, "NODE_OPTIONS")?.includes?.(PRELOAD);
    if (!hasProbe || !own(environment, "WORKBENCH_CALL_LOG")) {
      cannotFollow("process.execve with another environment");
    }
  });

  intercept(callLog, threads, "Worker", (_, given) => {
    const isIntact = !lacking(process.env).length;
    if (given[1] === undefined && !isIntact) given[1] = {};
    if (!isObject(given[1])) return;
    /** @type {Environment | undefined} */
    let copy;
    given[1] = overheard(given[1], (key, value) => {
      if (key !== "env") return value;
      if (value === threads.SHARE_ENV && !isIntact) {
        callLog.attempt(() => cannotFollow("a worker that shares a changed environment"));
      }
      if (value === undefined || value === null) return isIntact ? value : completed(process.env);
      return typeof value === "object" ? (copy ??= completed(value)) : value;
    });
  });
  require("node:module").syncBuiltinESMExports();
}

exports.followChildren = followChildren;
