import { budgetInWords } from "../../../protocol/budget.ts";
import { approvalsOf, type State, type Task } from "../../../protocol/state.ts";
import { canMove, isActive, isFinished } from "../../../protocol/task-states.ts";
import { composeBudget, raiseAndResume, raiseFor } from "../../actions/budget.ts";
import { composeNote } from "../../actions/memory.ts";
import { composeTask } from "../../actions/new-task.ts";
import { composeForward, composeMessage, confirmCancel, steer, takeShell } from "../../actions/task.ts";
import { composeLanding } from "../../actions/work.ts";
import { queuedMessages } from "../../content/standing.ts";
import { selectedTask } from "../../roster.ts";
import { frontReader } from "../../sheets/front.ts";
import { ON_A_TASK, onTask, section, WATCHING } from "./binding.ts";

const interrupting = onTask(steer("task.interrupt"), ({ state }) => state === "running");
const hurrying = onTask(
  steer("task.interrupt"),
  (task) => task.state === "running" && queuedMessages(task) > 0,
);

export const TASKS = section("Tasks", "task", {
  // Not a letter, so that no word typed at the wrong place spends money.
  raise: {
    keys: [">"],
    label(state) {
      const task = selectedTask(state);
      const higher = task && raiseFor(task, state.engine);
      return higher ? `raise budget to ${budgetInWords(higher)}` : "";
    },
    help: "Raise a used-up budget",
    modes: ON_A_TASK,
    keyOnly: true,
    able(state) {
      const task = selectedTask(state);
      return task && raiseFor(task, state.engine) ? true : "This task is not paused for its budget.";
    },
    run(cockpit, key) {
      const task = selectedTask(cockpit.store.getState());
      return task && raiseAndResume(cockpit, task, key);
    },
  },
  resume: { keys: ["r"], label: "resume", help: "Resume", ...onTask(steer("task.resume"), resumable) },
  land: {
    keys: ["L"],
    label: "land",
    help: "Land the work on your branch",
    ...onTask(
      composeLanding,
      (task) =>
        (task.state === "done" && task.parent === null && task.mode !== "question") ||
        `${task.alias} has no finished work to land.`,
    ),
  },
  new: {
    keys: ["c"],
    label: ({ zoom }) => (zoom ? "" : "new"),
    help: "Start a task",
    modes: WATCHING,
    run: composeTask,
  },
  message: { keys: ["m"], label: "message", help: "Send a message", ...onTask(composeMessage) },
  hurry: {
    keys: ["escape"],
    label: "interrupt",
    help: "Interrupt for a queued message",
    ...hurrying,
    keyOnly: true,
    // Esc first clears away what else is there.
    able: (state) =>
      !state.message &&
      !state.setAside &&
      !frontReader(state)?.search &&
      !frontReader(state)?.mark &&
      hurrying.able?.(state) === true,
  },
  shell: { keys: ["t"], label: "shell", help: "Take the shell, until Ctrl-]", ...onTask(takeShell) },
  interrupt: { keys: ["i"], help: "Interrupt the step in flight", ...interrupting },
  pause: {
    keys: ["p"],
    help: "Pause after this step",
    ...onTask(steer("task.pause"), ({ state }) => canMove(state, "paused")),
  },
  cancel: {
    keys: ["x"],
    help: "Cancel the task",
    ...onTask(confirmCancel, ({ state }) => !isFinished(state)),
  },
  forward: { keys: ["f"], help: "Forward a port to here", ...onTask(composeForward) },
  budget: {
    keys: ["B"],
    label: ({ zoom }) => (zoom?.view.name === "Cost" ? "budget" : ""),
    help: "Set budgets",
    ...onTask(composeBudget),
  },
  compact: {
    keys: ["C"],
    label: ({ zoom }) => (zoom?.view.name === "Cost" ? "compact" : ""),
    help: "Compact the context",
    ...onTask(steer("task.compact")),
  },
  note: {
    keys: ["+"],
    label: ({ zoom }) => (zoom?.view.name === "Memory" ? "add a note" : ""),
    help: "Add a note to the memory",
    ...onTask(composeNote),
  },
});

/** A task that waits for approval goes on with the answer. */
function resumable(task: Task, engine: State): boolean {
  if (task.state === "waiting") return approvalsOf(engine, task).length === 0 && task.waitsFor !== "turn";
  return !isActive(task.state) && task.state !== "done";
}
