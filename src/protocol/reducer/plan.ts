import type { EventOf, JournalEvent } from "../events.ts";
import type { Plan, PlanEntry } from "../plan.ts";
import type { Subtask } from "../values.ts";

export const EMPTY_PLAN: Plan = {
  stage: "drafting",
  setup: null,
  hosts: [],
  entries: [],
  start: null,
  keepsCheck: false,
};

export function reducePlan(plan: Plan, event: JournalEvent): Plan {
  const change = (matches: (entry: PlanEntry) => boolean, changes: Partial<PlanEntry>): Plan => ({
    ...plan,
    entries: plan.entries.map((entry) => (matches(entry) ? { ...entry, ...changes } : entry)),
  });
  switch (event.type) {
    case "plan.proposed":
      return {
        ...EMPTY_PLAN,
        stage: "proposed",
        setup: event.plan.setup,
        hosts: event.plan.hosts,
        entries: event.plan.subtasks.map(entryOf),
      };
    case "plan.returned":
      return { ...plan, stage: "drafting" };
    case "plan.vetted":
      return { ...plan, keepsCheck: event.keepsCheck };
    case "plan.accepted":
      return { ...plan, stage: "running", start: event.commit };
    case "task.check_changed":
      return { ...plan, keepsCheck: false };
    case "plan.extended":
      return { ...plan, entries: extended(plan.entries, event) };
    case "subtask.started":
      return change(({ id }) => id === event.subtask, { task: event.child });
    case "subtask.merged":
      return change(({ task }) => task === event.child, { merged: true });
    case "plan.finished":
      return { ...plan, stage: "finished" };
    default:
      return plan;
  }
}

function entryOf(subtask: Subtask): PlanEntry {
  return { ...subtask, task: null, merged: false };
}

/** New subtasks follow their author's. On a split, the author's work becomes a first part, and the subtask itself comes last. */
export function extended(
  entries: PlanEntry[],
  { child, subtasks, firstPart }: Pick<EventOf<"plan.extended">, "child" | "subtasks" | "firstPart">,
): PlanEntry[] {
  return entries.flatMap((entry) => {
    if (entry.task !== child) return [entry];
    const author = firstPart ?? entry.id;
    const added = subtasks.map((subtask) =>
      entryOf({
        ...subtask,
        needs: [...new Set([author, ...subtask.needs.map((id) => (id === entry.id ? author : id))])],
      }),
    );
    if (firstPart === null) return [entry, ...added];
    return [
      { ...entry, id: firstPart, check: null },
      ...added,
      { ...entry, task: null, needs: added.map(({ id }) => id) },
    ];
  });
}
