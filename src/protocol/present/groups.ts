import { isRacing, isRoot, kindOf } from "../kinds.ts";
import { rootOf } from "../plan.ts";
import { type Approval, isActive, isFinished, type State, type Task } from "../state.ts";

// Which tasks and approvals a list shows, in which order and under which headings.

const GROUP_NAMES = ["Needs you", "Running", "Finished", "Archived"] as const;

export interface Group {
  name: (typeof GROUP_NAMES)[number];
  tasks: Task[];
}

export interface ListOptions {
  /** The folder of the project whose tasks come first. */
  root?: string;
  showsArchived?: boolean;
  /** The id of a task that stays listed though it is archived. */
  selected?: string | null;
}

/** By project, then oldest first, with subtasks after their task. No change of state moves a task in this order. */
export function listTasks(state: State, { root, showsArchived = false, selected }: ListOptions = {}): Task[] {
  const projectKey = (task: Task): string => {
    const folder = state.projects[task.project]?.root ?? "";
    return folder === root ? "" : folder;
  };
  function isListed(task: Task): boolean {
    const { archived, removal, race } = rootOf(state, task);
    // After the pick, attempts are reached through their table.
    if (task.isAttempt) return !archived && (isRacing({ race }) || task.id === selected);
    // A merged subtask is only a line of its plan.
    if (!isRoot(task)) return !archived && task.state !== "done";
    return !archived || (!removal && ((showsArchived && !task.eval) || task.id === selected));
  }
  return Object.values(state.tasks)
    .filter(isListed)
    .sort(
      (a, b) =>
        (a.project === b.project ? 0 : projectKey(a).localeCompare(projectKey(b))) ||
        rootOf(state, a).createdAt - rootOf(state, b).createdAt ||
        a.createdAt - b.createdAt,
    );
}

/** The groups that are not empty. Tasks keep their order, but each project's finished ones come latest first. */
export function groupTasks(state: State, tasks: Task[]): Group[] {
  // A running plan stands in for a subtask that asks and is not listed itself.
  const listed = new Set(tasks);
  const asking = new Set(
    Object.values(state.approvals).flatMap(({ task, kind }) => {
      const asker = state.tasks[task];
      return asker && kind !== "memory" && !listed.has(asker) ? [rootOf(state, asker)] : [];
    }),
  );
  function nameOf(task: Task): Group["name"] {
    if (isActive(task.state)) return asking.has(task) ? "Needs you" : "Running";
    const blocksItsPlan = kindOf(task) === "subtask" && task.state === "failed";
    if (!isFinished(task.state) || blocksItsPlan) return "Needs you";
    return task.archived ? "Archived" : "Finished";
  }
  const names = tasks.map(nameOf);
  return GROUP_NAMES.flatMap((name) => {
    const members = tasks.filter((_, index) => names[index] === name);
    if (members.length === 0) return [];
    return { name, tasks: name === "Finished" || name === "Archived" ? latestFirst(members) : members };
  });
}

/** Oldest first, and what holds a task up before a proposed note. With a task, only its own and its subtasks'. */
export function inboxOf(state: State, task?: Task): Approval[] {
  function isIncluded(approval: Approval): boolean {
    const asker = state.tasks[approval.task];
    return !task || (asker !== undefined && [asker.id, rootOf(state, asker).id].includes(task.id));
  }
  return Object.values(state.approvals)
    .filter(isIncluded)
    .sort((a, b) => Number(a.kind === "memory") - Number(b.kind === "memory"));
}

function latestFirst(tasks: Task[]): Task[] {
  const projects = new Set(tasks.map(({ project }) => project));
  return [...projects].flatMap((id) => tasks.filter(({ project }) => project === id).reverse());
}
