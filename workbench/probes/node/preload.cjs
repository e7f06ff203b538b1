// Node loads this first, in every process and worker under `workbench record`.
"use strict";

const folder = process.env.WORKBENCH_CALL_LOG;
try {
  if (folder) {
    const { CallLog } = require("./call_log.cjs");
    const callLog = new CallLog(folder);
    require("./drivers.cjs").watchDrivers(callLog);
    require("./children.cjs").followChildren(callLog);
  }
} catch {
  try {
    require("node:fs").unlinkSync(`${folder}/intact`);
  } catch {
    // Under Node's permission model we may not even say so.
  }
}
