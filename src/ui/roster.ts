import { rootOf } from "../protocol/plan.ts";
import type { Approval, State, Task } from "../protocol/state.ts";
import { isActive, isFinished } from "../protocol/task-states.ts";
import { perObject } from "./content/memo.ts";
import { NEW_READER } from "./sheets/sheet.ts";
import type { CockpitState, Reading } from "./store.ts";

type Roster = Pick<CockpitState, "engine" | "project"> &
  Partial<Pick<CockpitState, "selected" | "showsArchived">>;

export interface Group {
  name: "Needs you" | "Running" | "Finished" | "Archived";
  tasks: Task[];
}

/** Oldest first, and the current project before the others. No change of state moves a task in this order. */
export const tasksInOrder = perObject(({ engine, project, selected, showsArchived }: Roster): Task[] => {
  const root = (task: Task): string => {
    const path = engine.projects[task.project]?.root ?? "";
    return path === project?.root ? "" : path;
  };
  function isListed(task: Task): boolean {
    const { archived, removal } = rootOf(engine, task);
    return (
      !archived || (!removal && task.parent === null && (showsArchived === true || task.id === selected))
    );
  }
  // A merged subtask lives on as a line of its plan.
  return Object.values(engine.tasks)
    .filter(({ parent, state }) => parent === null || state !== "done")
    .filter(isListed)
    .sort(
      (a, b) =>
        root(a).localeCompare(root(b)) ||
        rootOf(engine, a).createdAt - rootOf(engine, b).createdAt ||
        a.createdAt - b.createdAt,
    );
});

const blocksItsPlan = ({ parent, state }: Task): boolean => parent !== null && state === "failed";

export function groupsOf(roster: Roster): Group[] {
  const tasks = tasksInOrder(roster);
  const finished = tasks.filter((task) => isFinished(task.state) && !blocksItsPlan(task));
  const latestFirst = [...new Set(finished.map(({ project }) => project))].flatMap((id) =>
    finished.filter(({ project }) => project === id).reverse(),
  );
  const groups: Group[] = [
    {
      name: "Needs you",
      tasks: tasks.filter(
        (task) => (!isActive(task.state) && !isFinished(task.state)) || blocksItsPlan(task),
      ),
    },
    { name: "Running", tasks: tasks.filter(({ state }) => isActive(state)) },
    { name: "Finished", tasks: latestFirst.filter(({ archived }) => !archived) },
    { name: "Archived", tasks: latestFirst.filter(({ archived }) => archived) },
  ];
  return groups.filter((group) => group.tasks.length > 0);
}

export function listedTasks(roster: Roster): Task[] {
  return groupsOf(roster).flatMap(({ tasks }) => tasks);
}

export function selectedTask({ engine, selected }: CockpitState): Task | undefined {
  return selected === null ? undefined : engine.tasks[selected];
}

/** The task to open on: the one that has waited longest for approval, else the first paused, else the first. */
export function mostPressing(roster: Roster): string | null {
  const listed = listedTasks(roster);
  const [oldest] = Object.values(roster.engine.approvals);
  return oldest?.task ?? (listed.find(({ state }) => state === "paused") ?? listed[0])?.id ?? null;
}

/** The request being read stays until it is settled. Then comes the selected task's, or else the oldest. */
export function nextReading({
  engine,
  selected,
  reading,
}: Pick<CockpitState, "engine" | "selected" | "reading">): Reading | null {
  if (reading && reading.approval in engine.approvals) return reading;
  const inbox = inboxOf(engine);
  const next = inbox.find(({ task, kind }) => task === selected && kind !== "memory") ?? inbox[0];
  return next ? readingOf(next) : null;
}

export function readingOf({ id }: Approval): Reading {
  return { approval: id, since: null, top: 0, seenEnd: false };
}

/** Oldest first, and what holds a task up before a proposed note. */
export function inboxOf({ approvals }: State): Approval[] {
  return Object.values(approvals).sort((a, b) => Number(a.kind === "memory") - Number(b.kind === "memory"));
}

/** Selecting a task brings its own request forward. */
export function selecting(state: CockpitState, selected: string): Partial<CockpitState> {
  const { engine, reading } = state;
  const asks = Object.values(engine.approvals).some(({ task }) => task === selected);
  const keep = !asks || engine.approvals[reading?.approval ?? ""]?.task === selected;
  return {
    selected,
    reading: keep ? reading : nextReading({ engine, selected, reading: null }),
    zoom: state.zoom && { ...state.zoom, reader: NEW_READER },
  };
}
