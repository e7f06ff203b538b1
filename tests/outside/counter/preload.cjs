// Counts a Node program's SQL in the file COUNTS, by better-sqlite3's own `verbose` log.
const { appendFileSync } = require("node:fs");
const Module = require("node:module");

const load = Module._load;
Module._load = function (name, ...rest) {
  const exported = load.call(this, name, ...rest);
  if (name !== "better-sqlite3") return exported;
  return new Proxy(exported, {
    construct(Database, [path, options]) {
      const verbose = (sql) => {
        appendFileSync(process.env.COUNTS, `${JSON.stringify({ sql })}\n`);
        options?.verbose?.(sql);
      };
      return new Database(path, { ...options, verbose });
    },
  });
};
