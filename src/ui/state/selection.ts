import { type Group, groupTasks, inboxOf, listTasks } from "../../protocol/present/groups.ts";
import type { Approval, Task } from "../../protocol/state.ts";
import { filterText, matchesFilter } from "./filter.ts";
import { memoize } from "./memo.ts";
import { INITIAL_VIEW_STATE } from "./sheet.ts";
import type { ApprovalFocus, CockpitState } from "./store.ts";

// Which task is selected, and which approval is in focus.

type ListState = Pick<CockpitState, "engine" | "project"> &
  Partial<Pick<CockpitState, "selected" | "showsArchived" | "overview">>;

/** An order that no change of a task's state alters. */
export const tasksInOrder = memoize(({ engine, project, selected, showsArchived }: ListState): Task[] =>
  listTasks(engine, { root: project?.root, selected, showsArchived }),
);

/** Keys act on the selected task and on approvals, so the filter hides neither. */
export const filteredTasks = memoize((state: CockpitState): Task[] => {
  const text = filterText(state);
  if (text === "") return tasksInOrder(state);
  const asking = new Set(Object.values(state.engine.approvals).map(({ task }) => task));
  // While the filter is being typed, no key acts on a task.
  const selected = text === state.overview.filter ? state.selected : null;
  return tasksInOrder(state).filter(
    (task) => task.id === selected || asking.has(task.id) || matchesFilter(state.engine, task, text),
  );
});

/** The task list as it is shown. */
export const groupsOf = memoize((state: CockpitState): Group[] =>
  groupTasks(state.engine, filteredTasks(state)),
);

/** The order of the task list, without its filter. */
export function listedTasks(state: ListState): Task[] {
  return groupTasks(state.engine, tasksInOrder(state)).flatMap(({ tasks }) => tasks);
}

/** Tasks name their project once there is one outside the current project. */
export const namesProjects = memoize((state: CockpitState): boolean =>
  tasksInOrder(state).some((task) => state.engine.projects[task.project]?.root !== state.project?.root),
);

export function selectedTask({ engine, selected }: CockpitState): Task | undefined {
  return selected === null ? undefined : engine.tasks[selected];
}

/** The task that has waited longest for approval, else the first paused one, else the first. The filter's matches go first. */
export function mostUrgentTask(state: ListState): string | null {
  const all = listedTasks(state);
  const matching = all.filter((task) => matchesFilter(state.engine, task, state.overview?.filter ?? ""));
  const listed = matching.length > 0 ? matching : all;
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
