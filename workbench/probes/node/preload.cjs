// Node loads this first, in every process and worker under `workbench record`.
"use strict";

const { watchDrivers } = require("./drivers.cjs");
const { Journal } = require("./journal.cjs");

if (process.env.WORKBENCH_JOURNAL) watchDrivers(new Journal(process.env.WORKBENCH_JOURNAL));
