import { randomUUID } from "node:crypto";
import type { NewEvent } from "../../../protocol/events.ts";
import { executionOf, isFinished, sessionOf, type Task } from "../../../protocol/state.ts";
import { Journal } from "../../services/journal/journal.ts";
import { toolResult } from "../../services/model/messages.ts";

const IN_DOUBT =
  "Outcome unknown: pitwall's record of this call was damaged. Look at whether it ran before you repeat it.";

/**
 * Where events are lost, a call that looks open may have run and a question may have been answered. So no open
 * call is run, and every unfinished task is paused. Returns their aliases.
 */
export function settleDoubts(file: string): string[] {
  const journal = new Journal(file);
  try {
    const tasks = Object.values(journal.state.tasks);
    for (const task of tasks) journal.append(...settling(journal, task));
    return tasks
      .filter(({ state, parent }) => !isFinished(state) && parent === null)
      .map(({ alias }) => alias);
  } finally {
    journal.close();
  }
}

function settling({ state, blobs }: Journal, task: Task): NewEvent[] {
  const ids = { task: task.id, execution: executionOf(state, task)?.id ?? randomUUID() };
  const session = sessionOf(state, task);
  const events: NewEvent[] = task.execution === null ? [{ type: "execution.started", ...ids }] : [];
  for (const { id: approval, alias, call, task: asker } of Object.values(state.approvals))
    if (asker === task.id && call !== null)
      events.push({ type: "approval.withdrawn", ...ids, approval, alias });
  for (const { id: call } of session?.calls ?? []) {
    const body = blobs.put(toolResult(call, IN_DOUBT, true));
    events.push({ type: "tool.finished", ...ids, session: session?.id ?? "", call, failed: true, body });
  }
  if (isFinished(task.state)) return events;
  const reason = `The journal was repaired, and some of its record may be lost. \`pitwall resume ${task.alias}\` carries on.`;
  return [
    ...events,
    { type: "task.moved", task: task.id, state: "paused", reason, by: null, afterCrash: true },
  ];
}
