import type { EventOf, JournalEvent } from "../events.ts";
import type { Landing } from "../landing.ts";
import type { Task } from "../state.ts";

/** How landing a task, and undoing that, changes it. */
export function reduceLanding(task: Task, event: JournalEvent): Partial<Task> {
  switch (event.type) {
    case "land.started":
      return {
        intent: { kind: "land", ...landingOf(task, event), from: event.from, included: event.included },
      };
    case "land.finished":
      if (event.error !== null || task.intent?.kind !== "land")
        return { intent: null, ...(task.landed === task.head && withoutReason(task)) };
      return { intent: null, ...landed(task, task.intent), ...(task.state === "done" && { archived: true }) };
    case "land.noticed":
      return { ...landed(task, landingOf(task, event)), archived: true };
    case "undo.started":
      return { intent: { kind: "undo", commit: event.commit, into: event.into } };
    case "undo.finished":
      return { intent: null };
    case "land.undone":
      return undone(task, event.landing);
    case "branch.removed":
      return { exported: null };
    default:
      return {};
  }
}

function landingOf(task: Task, { seq, into, commit }: EventOf<"land.started" | "land.noticed">): Landing {
  const { landed, landedAs, scriptsFrom, verified, changedTests } = task;
  return { seq, into, commit, before: { landed, landedAs, scriptsFrom, verified, changedTests } };
}

function landed(task: Task, landing: Landing): Partial<Task> {
  const landings = [...(task.landings ?? []), landing];
  return { landed: task.head, landedAs: landing.commit, landings, ...withoutReason(task) };
}

/** Drops the landing with this `seq`, and any later one. */
function undone(task: Task, seq: number): Partial<Task> {
  const { landings = [] } = task;
  const before = landings.find((landing) => landing.seq === seq)?.before;
  if (!before) return {};
  const { landed, landedAs, scriptsFrom, verified, changedTests } = before;
  return {
    ...{ landed, landedAs, landings: landings.filter((landing) => landing.seq < seq) },
    ...(changedTests && task.head === task.landed && { scriptsFrom, verified }),
    ...(landed !== task.head && !task.removal && { archived: false }),
    ...withoutReason(task),
  };
}

/** A done task's reason says why its work is not on the person's branch, which landing puts right. */
function withoutReason({ state }: Task): Partial<Task> {
  return state === "done" ? { reason: null } : {};
}
