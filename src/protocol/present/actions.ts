import { limitsOf, raised } from "../budget.ts";
import { isRacing, isRoot, type KindName, kindOf } from "../kinds.ts";
import { isUnlanded } from "../overlaps.ts";
import { childrenOf, isCoordinating, rootOf } from "../plan.ts";
import type { State, Task } from "../state.ts";
import type { Budget } from "../values.ts";
import type { TaskView } from "../views.ts";

/** What a channel shows and offers for a kind of task. The engine refuses the rest itself. */
export interface KindActions {
  /** Its result is an answer: there is no check, and `task.act` turns it into a task that changes code. */
  answers: boolean;
  /** The person takes turns with the agent, and ends the task with `task.finish`. */
  takesTurns: boolean;
  /** It has a branch of its own, to open in an editor, sync and push. */
  hasBranch: boolean;
  lands: boolean;
  /** The mode that `task.switch` leads to. */
  switchesTo: "pairing" | "hands-off" | null;
}

const ACTIONS: Record<KindName, KindActions> = {
  "hands-off": { answers: false, takesTurns: false, hasBranch: true, lands: true, switchesTo: "pairing" },
  pairing: { answers: false, takesTurns: true, hasBranch: true, lands: true, switchesTo: "hands-off" },
  terminal: { answers: false, takesTurns: true, hasBranch: true, lands: true, switchesTo: null },
  question: { answers: true, takesTurns: false, hasBranch: true, lands: false, switchesTo: null },
  plan: { answers: false, takesTurns: false, hasBranch: true, lands: true, switchesTo: null },
  environment: { answers: false, takesTurns: false, hasBranch: false, lands: false, switchesTo: null },
  case: { answers: false, takesTurns: false, hasBranch: false, lands: false, switchesTo: null },
  race: { answers: false, takesTurns: false, hasBranch: false, lands: false, switchesTo: null },
  attempt: { answers: false, takesTurns: false, hasBranch: false, lands: false, switchesTo: null },
  subtask: { answers: false, takesTurns: false, hasBranch: false, lands: false, switchesTo: null },
};

export function actionsOf(task: Task | TaskView): KindActions {
  return ACTIONS[kindName(task)];
}

export function kindName(task: Task | TaskView): KindName {
  return "kind" in task ? task.kind : kindOf(task);
}

/** Its work has yet to reach the person's branch, and can: a race's after the pick. */
export function mayLand(task: Task): boolean {
  return isUnlanded(task) && (actionsOf(task).lands || isRacing(task));
}

/** It takes no message and cannot go on: a removed task, an eval's, a merged subtask, or a part of a plan or race that has ended. */
export function isOver(state: State, task: Task): boolean {
  const root = rootOf(state, task);
  if (task.eval || (kindOf(task) === "subtask" && task.state === "done")) return true;
  return root.removal !== undefined || (!isRoot(task) && !isCoordinating(root));
}

/** The higher limits that would let a task go on. Null unless it or a subtask is paused with its budget used up. */
export function raisedBudget(task: Task, engine: State): Budget | null {
  if (![task, ...childrenOf(engine, task)].some(({ state }) => state === "paused")) return null;
  const root = rootOf(engine, task);
  const higher = raised(limitsOf(root), root.spent);
  return Object.keys(higher).length > 0 ? higher : null;
}
