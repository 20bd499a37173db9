import { type Group, groupTasks, inboxOf, listTasks } from "../../protocol/present/groups.ts";
import type { Approval, Task } from "../../protocol/state.ts";
import { memoize } from "./memo.ts";
import { INITIAL_VIEW_STATE } from "./sheet.ts";
import type { ApprovalFocus, CockpitState } from "./store.ts";

// Which task is selected, and which approval is in focus.

type ListState = Pick<CockpitState, "engine" | "project"> &
  Partial<Pick<CockpitState, "selected" | "showsArchived">>;

/** The order of the panes, which no change of a task's state alters. */
export const tasksInOrder = memoize(({ engine, project, selected, showsArchived }: ListState): Task[] =>
  listTasks(engine, { root: project?.root, selected, showsArchived }),
);

export function groupsOf(state: ListState): Group[] {
  return groupTasks(state.engine, tasksInOrder(state));
}

/** The order of the task list. */
export function listedTasks(state: ListState): Task[] {
  return groupsOf(state).flatMap(({ tasks }) => tasks);
}

export function selectedTask({ engine, selected }: CockpitState): Task | undefined {
  return selected === null ? undefined : engine.tasks[selected];
}

/** The task that has waited longest for approval, else the first paused one, else the first. */
export function mostUrgentTask(state: ListState): string | null {
  const listed = listedTasks(state);
  const [oldest] = Object.values(state.engine.approvals);
  return oldest?.task ?? (listed.find(({ state }) => state === "paused") ?? listed[0])?.id ?? null;
}

/** An approval keeps the focus until it is settled. Then the selected task's gets it, or else the oldest. */
export function nextApprovalFocus({
  engine,
  selected,
  approvalFocus,
}: Pick<CockpitState, "engine" | "selected" | "approvalFocus">): ApprovalFocus | null {
  if (approvalFocus && approvalFocus.approval in engine.approvals) return approvalFocus;
  const inbox = inboxOf(engine);
  const next = inbox.find(({ task, kind }) => task === selected && kind !== "memory") ?? inbox[0];
  return next ? focusOn(next) : null;
}

export function focusOn({ id }: Approval): ApprovalFocus {
  return { approval: id, since: null, top: 0, seenEnd: false };
}

/** Selecting a task also focuses its approval, if it has one. */
export function withSelection(state: CockpitState, selected: string): Partial<CockpitState> {
  const { engine, approvalFocus } = state;
  const asks = Object.values(engine.approvals).some(({ task }) => task === selected);
  const keep = !asks || engine.approvals[approvalFocus?.approval ?? ""]?.task === selected;
  return {
    selected,
    approvalFocus: keep ? approvalFocus : nextApprovalFocus({ engine, selected, approvalFocus: null }),
    zoom: state.zoom && { ...state.zoom, viewState: INITIAL_VIEW_STATE },
  };
}
