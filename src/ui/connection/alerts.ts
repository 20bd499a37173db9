import { isRoot } from "../../protocol/kinds.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { approvalsOf, type State, type Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { APPROVAL_LABELS } from "../render/approval.ts";
import type { Cockpit } from "../state/store.ts";

/** A person who pressed a key within this time is assumed to be looking at the cockpit. */
const PRESENT_MS = 10_000;

export function windowTitle(engine: State): string {
  const stalled = Object.values(engine.tasks).filter((task) => isStalled(engine, task));
  const count = Object.keys(engine.approvals).length + stalled.length;
  return count > 0 ? `pitwall: ${count} waiting for you` : "pitwall";
}

/** Rings the bell for a new approval. If the person is away, also notifies the desktop, and of stopped tasks too. */
export function alertPerson({ store, host }: Cockpit, before: State, after: State): void {
  const asked = Object.values(after.approvals).filter(
    ({ id, task }) => !(id in before.approvals) && !after.tasks[task]?.eval,
  );
  const stopped = Object.values(after.tasks).filter(
    (task) =>
      !task.eval &&
      task.state !== before.tasks[task.id]?.state &&
      (isStalled(after, task) ||
        (task.state === "failed" && !task.isAttempt) ||
        (task.state === "done" && isRoot(task))),
  );
  const alerts = [
    ...asked.map(({ task, kind }) => ({ task: after.tasks[task], what: `asks to ${APPROVAL_LABELS[kind]}` })),
    ...stopped.map((task) => ({ task, what: task.state === "failed" ? "failed" : `is ${task.state}` })),
  ];
  const [first] = alerts;
  const isAway = host.now() - store.getState().lastKeyAt > PRESENT_MS;
  if (asked.length > 0 || (first && isAway)) host.bell();
  if (!first?.task || !isAway) return;
  const more = alerts.length > 1 ? `, and ${alerts.length - 1} more` : "";
  host.notify(`pitwall: ${first.task.alias} ${first.what}${more}`, headline(first.task.title, 100));
}

/** Whether a task has stopped for the person without an approval in the inbox. */
function isStalled(engine: State, task: Task): boolean {
  if (task.eval) return false;
  if (task.state === "paused") return isRoot(task);
  if (task.waitsFor === "pick") return true;
  return task.state === "waiting" && !isCoordinating(task) && approvalsOf(engine, task).length === 0;
}
