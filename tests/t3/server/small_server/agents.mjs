// The small server's sessions with Codex and Claude. Each function returns one that starts a turn.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import readline from "node:readline";

const PARAGRAPH_MS = 400;

function talkTo(program, given, hear) {
  const child = spawn(program, given, { detached: true });
  readline.createInterface({ input: child.stdout }).on("line", (line) => hear(JSON.parse(line)));
  return (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
}

function answerWriter(store, threadId, faults) {
  let [whole, shownAt] = ["", 0];
  return {
    delta(id, text) {
      if (faults.crashes) throw new Error("out of luck with BEARERSECRET");
      while (faults.hangs);
      whole += text;
      const isHeld = !whole.endsWith("\n\n") || Date.now() - shownAt < PARAGRAPH_MS;
      if (faults.dropsDeltas || (faults.later && isHeld)) return;
      store.text(threadId, id, text, whole);
      shownAt = Date.now();
    },
    end(id, text) {
      store.text(threadId, id, "", text);
      [whole, shownAt] = ["", 0];
    },
  };
}

export function codex(program, store, threadId, faults) {
  const [answer, outputs] = [answerWriter(store, threadId, faults), new Map()];
  const send = talkTo(program, ["app-server"], ({ method, params, result }) => {
    if (faults.later && result?.thread && !("projectId" in result.thread))
      throw new Error("a thread has no projectId");
    const item = params?.item;
    const note = (kind, about) => store.activity(threadId, params.turnId ?? null, kind, about);
    if (params && params.threadId !== threadId) {
      const isMerged = faults.mergesProgress && !method.startsWith("turn/");
      return isMerged || note("task.progress", { detail: method });
    }
    if (method === "turn/started") store.status(threadId, "running");
    if (method === "turn/completed") store.status(threadId, "ready");
    if (method === "item/agentMessage/delta") answer.delta(params.itemId, params.delta);
    if (item?.type === "agentMessage" && item.text) answer.end(item.id, item.text);
    if (method === "item/commandExecution/outputDelta" && faults.repeatsOutput) {
      outputs.set(params.itemId, (outputs.get(params.itemId) ?? "") + params.delta);
      note("tool.updated", {
        id: params.itemId,
        output: outputs.get(params.itemId),
      });
    }
    if (item?.status) {
      const output = item.aggregatedOutput ?? item.result?.content[0].text;
      const kind = item.status === "completed" ? "tool.completed" : "tool.started";
      note(kind, { id: item.id, detail: item.command ?? item.tool, output });
    }
  });
  send({ id: 1, method: "initialize" });
  send({ id: 2, method: "thread/start" });
  return (text) =>
    send({
      id: 3,
      method: "turn/start",
      params: { threadId, input: [{ text }] },
    });
}

export function claude(program, store, threadId, faults) {
  const answer = answerWriter(store, threadId, faults);
  let turnId;
  const send = talkTo(program, ["--session-id", threadId], ({ type, event, message }) => {
    const block = message?.content[0];
    if (type === "system") store.status(threadId, "running");
    if (type === "result") store.status(threadId, "ready");
    if (event?.delta?.text && !faults.v2) answer.delta(turnId, event.delta.text);
    if (block?.type === "text") answer.end(turnId, block.text);
    if (block?.type === "tool_use")
      store.activity(threadId, turnId, "tool.started", {
        id: block.id,
        detail: block.name,
      });
    if (block?.type === "tool_result") {
      const output = block.content[0].text ?? block.content;
      store.activity(threadId, turnId, "tool.completed", {
        id: block.tool_use_id,
        output,
      });
    }
  });
  send({
    type: "control_request",
    request_id: "1",
    request: { subtype: "initialize" },
  });
  return (text) => {
    turnId = randomUUID();
    send({ type: "user", message: { content: text } });
  };
}
