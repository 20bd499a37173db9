import { fork } from "node:child_process";
import { once } from "node:events";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

function clocks() {
  const { user, system } = process.cpuUsage();
  return { cpuMs: (user + system) / 1000, wallMs: performance.now() };
}

/** The live heap, with the clocks on both sides, so that collecting is charged to no turn. */
export function sampleHeap() {
  const before = clocks();
  collectGarbage();
  return { before, heapBytes: process.memoryUsage().heapUsed, after: clocks() };
}

/** The stand-in in a process of its own, so that this one's memory and CPU time are the engine's. */
export async function startModelApart({ script, now }) {
  const child = fork(new URL("model-process.js", import.meta.url), [String(now())]);
  const [{ url }] = await once(child, "message");
  child.on("message", async ({ purpose }) => {
    if (purpose) child.send({ reply: await script({ purpose }), now: now() });
  });
  return {
    url,
    record: () => (child.send("record"), once(child, "message").then(([record]) => record)),
    close: () => (child.disconnect(), once(child, "exit")),
  };
}
