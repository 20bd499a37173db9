import { lastLanding } from "../../protocol/landing.ts";
import type { Task } from "../../protocol/state.ts";
import { confirmUndo, landTasks, resolveTask, toggleMark } from "../actions/landing.ts";
import { KEY_DELAY_MS, TASK_CONTEXTS } from "../state/keymap.ts";
import { markedTasks, mayLand } from "../state/landing.ts";
import { selectedTask } from "../state/selection.ts";
import type { CockpitState } from "../state/store.ts";
import { type BindingOptions, section } from "./section.ts";

const NO_TASK = "There is no task yet.";

/** `task.land`, which stands among the keys for tasks. */
export const LAND_KEY: BindingOptions = {
  keys: ["L"],
  label: (state) => (marksInView(state).length > 0 ? `land ${tasksToLand(state).length} marked` : "land"),
  help: "Land it, or those marked",
  enabled(state) {
    if (state.landing.running) return "A landing is under way.";
    const task = tasksToLand(state)[0] ?? marksInView(state)[0] ?? selectedTask(state);
    return task ? mayLand(task) : NO_TASK;
  },
  run: (cockpit) => landTasks(cockpit, tasksToLand(cockpit.store.getState())),
};

/** Before the keys for tasks, so that `r` resolves while that is on offer, and otherwise resumes. */
export const LANDING = section("Landing", "land", TASK_CONTEXTS, {
  resolve: {
    keys: ["r"],
    label: (state) => `resolve ${taskToResolve(state)?.alias ?? ""}`,
    help: "Hand a conflict to the agent",
    delayMs: KEY_DELAY_MS.action,
    enabled: (state) => taskToResolve(state) !== undefined,
    run(cockpit) {
      const { stopped } = cockpit.store.getState().landing;
      return stopped ? resolveTask(cockpit, stopped.task) : undefined;
    },
  },
  mark: {
    keys: ["space"],
    label(state) {
      const [task, marked] = [selectedTask(state), markedTasks(state)];
      if (task && marked.includes(task)) return "unmark";
      const ready = Object.values(state.engine.tasks).filter(
        (each) => !each.archived && mayLand(each) === true,
      );
      return ready.length > 1 ? "mark" : "";
    },
    help: "Mark for landing, or unmark",
    contexts: ["overview"],
    enabled(state) {
      const task = selectedTask(state);
      if (!task) return NO_TASK;
      if (task.archived) return `${task.alias} is archived.`;
      return markedTasks(state).includes(task) || mayLand(task);
    },
    run(cockpit) {
      const task = selectedTask(cockpit.store.getState());
      return task && toggleMark(cockpit, task);
    },
  },
  undo: {
    keys: ["_"],
    help: "Take the last landing back",
    enabled({ landing, engine }) {
      if (landing.running) return "A landing is under way.";
      return lastLanding(engine) !== undefined || "There is no landing to take back.";
    },
    run: confirmUndo,
  },
});

/** A zoomed task lands alone, whatever is marked. */
function marksInView(state: CockpitState): Task[] {
  return state.zoom ? [] : markedTasks(state);
}

/** A marked task that is back at work keeps its mark, and holds up no other. */
function tasksToLand(state: CockpitState): Task[] {
  const [marked, selected] = [marksInView(state), selectedTask(state)];
  const wanted = marked.length === 0 && selected ? [selected] : marked;
  return wanted.filter((task) => mayLand(task) === true);
}

/** The task that stopped a landing, while its error is on screen or it is selected. */
function taskToResolve({ landing: { stopped }, engine, toast, selected }: CockpitState): Task | undefined {
  const task = engine.tasks[stopped?.task ?? ""];
  const isInView = toast?.text === stopped?.error || selected === task?.id;
  return isInView && task?.state === "done" && !task.archived ? task : undefined;
}
