import { isCoordinating } from "../protocol/plan.ts";
import { type State, type Task, approvalsOf } from "../protocol/state.ts";
import { headline } from "../protocol/text.ts";
import { WISHES } from "./content/approval.ts";
import type { Cockpit } from "./store.ts";

/** A person who has pressed a key this lately is looking at the cockpit. */
const PRESENT_MS = 10_000;

/** A task that has stopped for the person, and has no request in the inbox to say so. */
function isStalled(engine: State, task: Task): boolean {
  if (task.state === "paused") return task.parent === null;
  return task.state === "waiting" && !isCoordinating(task) && approvalsOf(engine, task).length === 0;
}

export function titleFor(engine: State): string {
  const stalled = Object.values(engine.tasks).filter((task) => isStalled(engine, task));
  const count = Object.keys(engine.approvals).length + stalled.length;
  return count > 0 ? `pitwall: ${count} waiting for you` : "pitwall";
}

/** Rings for a new request. If the person is elsewhere, also tells the desktop, and of a task that has stopped too. */
export function callPerson({ store, host }: Cockpit, before: State, after: State): void {
  const asked = Object.values(after.approvals).filter(({ id }) => !(id in before.approvals));
  const stopped = Object.values(after.tasks).filter(
    (task) =>
      task.state !== before.tasks[task.id]?.state &&
      (isStalled(after, task) || task.state === "failed" || (task.state === "done" && task.parent === null)),
  );
  const calls = [
    ...asked.map(({ task, kind }) => ({ task: after.tasks[task], what: `asks to ${WISHES[kind]}` })),
    ...stopped.map((task) => ({ task, what: task.state === "failed" ? "failed" : `is ${task.state}` })),
  ];
  const [first] = calls;
  const elsewhere = host.now() - store.getState().lastKeyAt > PRESENT_MS;
  if (asked.length > 0 || (first && elsewhere)) host.bell();
  if (!first?.task || !elsewhere) return;
  const more = calls.length > 1 ? `, and ${calls.length - 1} more` : "";
  host.notify(`pitwall: ${first.task.alias} ${first.what}${more}`, headline(first.task.title, 100));
}
