import { spentSince } from "../../protocol/spending.ts";
import type { Task } from "../../protocol/state.ts";
import { TASK_STATES } from "../../protocol/task-states.ts";
import { dollars } from "../../protocol/text.ts";
import type { Moment } from "../store.ts";
import { LOOKS, activityOf, timeOf } from "./activity.ts";

// What has happened since the person last had a cockpit open. All of it is raw text.

const ORDER = ["failed", "waiting", "paused", "done", "cancelled", "running", "queued"];

export function changedSinceVisit({ state: { engine, lastVisit } }: Moment): Task[] {
  return Object.values(engine.tasks)
    .filter(({ parent, updatedAt, archived }) => parent === null && !archived && updatedAt > lastVisit)
    .sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
}

export function newsSummary(moment: Moment): string {
  const { state, now } = moment;
  const tasks = changedSinceVisit(moment);
  const counts = TASK_STATES.flatMap((name) => {
    const { length } = tasks.filter((task) => task.state === name);
    return length > 0 ? `${length} ${name}` : [];
  });
  const usd = spentSince(state.engine.spending, state.lastVisit, now)?.usd;
  const since = state.lastVisit > 0 ? `Since ${timeOf(state.lastVisit, now)}` : "So far";
  return `${since}: ${counts.join(", ") || "nothing has changed"}${usd ? `; ${dollars(usd)} spent` : ""}.`;
}

export function newsLine({ state: { engine } }: Moment, task: Task): string {
  const activity = activityOf(engine, task, undefined);
  return `${LOOKS[task.state].mark} ${task.alias} ${task.title}: ${task.state}${activity && `, ${activity}`}`;
}
