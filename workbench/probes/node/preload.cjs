// Node loads this first, in every process and worker under `workbench record`.
"use strict";

const folder = process.env.WORKBENCH_CALL_LOG;
try {
  if (folder) {
    const { CallLog } = require("./call_log.cjs");
    const callLog = new CallLog(folder);
    const counts = process.env.WORKBENCH_COUNTS ?? "";
    const { readFileSync } = require("node:fs");
    const options = counts ? JSON.parse(readFileSync(`${counts}/options.json`, "utf8")) : {};
    callLog.databases = new RegExp(options.databases);
    require("./drivers.cjs").watchDrivers(callLog);
    require("./children.cjs").followChildren(callLog);
    if (options.calls) require("./code_counts.cjs").countUntilExit(counts, options.lines);
  }
} catch {
  try {
    require("node:fs").unlinkSync(`${folder}/intact`);
  } catch {
    // Under Node's permission model we may not even say so.
  }
}
