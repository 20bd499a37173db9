import { expect, onTestFinished, test, vi } from "vitest";
import { bash, call, playbook, say } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { gate } from "../support/world.ts";

test("a turn lists no table of tasks and wakes nobody who waits on another, and a failed write changes nothing", async () => {
  const [first, last] = [gate(call("write", { path: "a", content: "" })), gate(say("Done."))];
  const work = [first.step, call("read", { path: "a" }), bash("touch b"), bash("git status"), last.step];
  const engine = await startLocalEngine({ script: playbook({ work }), config: { agents: { max: 1 } } });
  onTestFinished(() => engine.close());
  await engine.start("work", { approvals: "auto" });
  await first.reached;
  const queued = (await engine.request("task.start", { goal: "wait" })).task.uid;

  const { journal } = engine.jobOf(queued);
  const listers: string[] = [];
  const ownKeys = (table: object) => (listers.push(new Error().stack ?? ""), Reflect.ownKeys(table));
  for (const table of ["tasks", "executions", "sessions"] as const)
    Object.assign(journal.state, { [table]: new Proxy(journal.state[table], { ownKeys }) });
  const holds = vi.fn(() => journal.state.tasks[queued]?.state === "cancelled");
  const cancelled = journal.until(holds, new AbortController().signal, queued);
  first.open();
  await last.reached;
  // The look for landings runs on a timer.
  expect(listers.filter((stack) => !stack.includes("cleanup/landings"))).toEqual([]);
  expect(holds).toHaveBeenCalledOnce();

  const { seq } = journal.state;
  const flagged = { type: "task.flagged", task: queued, finding: "Never stored." } as const;
  expect(() => journal.append(flagged, { ...flagged, task: "not an id" })).toThrow();
  expect([journal.state.tasks[queued]?.findings, journal.state.seq]).toEqual([[], seq]);
  await engine.request("task.cancel", { task: queued });
  await cancelled;
  last.open();
});
