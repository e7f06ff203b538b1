// The small server's SQL: on the main thread, or in a worker as later versions of T3 run it.
import { DatabaseSync } from "node:sqlite";
import { isMainThread, MessageChannel, receiveMessageOnPort } from "node:worker_threads";
import { Worker, workerData } from "node:worker_threads";

export function onThisThread(path) {
  const db = new DatabaseSync(path);
  return (sql, values) => (values ? db.prepare(sql).all(...values) : db.exec(sql));
}

export function inAWorker(path) {
  const { port1, port2: port } = new MessageChannel();
  const answered = new Int32Array(new SharedArrayBuffer(4));
  const given = { workerData: { path, port, answered }, transferList: [port] };
  new Worker(new URL(import.meta.url), given).unref();
  return (sql, values) => {
    Atomics.store(answered, 0, 0);
    port1.postMessage({ sql, values });
    while (!Atomics.load(answered, 0)) Atomics.wait(answered, 0, 0);
    return receiveMessageOnPort(port1).message;
  };
}

if (!isMainThread) {
  const { path, port, answered } = workerData;
  const run = onThisThread(path);
  port.on("message", ({ sql, values }) => {
    port.postMessage(run(sql, values));
    Atomics.store(answered, 0, 1);
    Atomics.notify(answered, 0);
  });
}
