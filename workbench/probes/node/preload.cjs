// Node loads this first, in every process and worker under `workbench record`.
"use strict";

const folder = process.env.WORKBENCH_JOURNAL;
try {
  if (folder) {
    const { Journal } = require("./journal.cjs");
    const journal = new Journal(folder);
    require("./drivers.cjs").watchDrivers(journal);
    require("./children.cjs").followChildren(journal);
  }
} catch {
  try {
    require("node:fs").unlinkSync(`${folder}/intact`);
  } catch {
    // Under Node's permission model we may not even say so.
  }
}
