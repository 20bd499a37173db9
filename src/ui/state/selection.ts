import { type Group, groupTasks, inboxOf, listTasks } from "../../protocol/present/groups.ts";
import type { Approval, State, Task } from "../../protocol/state.ts";
import { filterText, matchesFilter } from "./filter.ts";
import { memoize, memoizeByArguments } from "./memo.ts";
import { INITIAL_VIEW_STATE } from "./sheet.ts";
import type { ApprovalFocus, CockpitState } from "./store.ts";

// Which task is selected, and which approval is in focus.

type ListState = Pick<CockpitState, "engine" | "project"> &
  Partial<Pick<CockpitState, "selected" | "showsArchived" | "overview">>;

// Both are kept while the engine's state lasts, since every key makes a new state of the cockpit.
const orderedTasks = memoizeByArguments(
  (engine: State, root: string | undefined, selected: ListState["selected"], showsArchived: boolean) =>
    listTasks(engine, { root, selected, showsArchived }),
);
const groupedTasks = memoizeByArguments((tasks: Task[], engine: State) => groupTasks(engine, tasks));

/** An order that no change of a task's state alters. */
export function tasksInOrder({ engine, project, selected, showsArchived = false }: ListState): Task[] {
  // Only a task that would otherwise be hidden changes the list by being selected.
  const task = engine.tasks[selected ?? ""];
  const kept = task?.archived || task?.isAttempt ? selected : null;
  return orderedTasks(engine, project?.root, kept, showsArchived);
}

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
export function groupsOf(state: CockpitState): Group[] {
  return groupedTasks(filteredTasks(state), state.engine);
}

/** The order of the task list, without its filter. */
export function listedTasks(state: ListState): Task[] {
  return groupedTasks(tasksInOrder(state), state.engine).flatMap(({ tasks }) => tasks);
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
