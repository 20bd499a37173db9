import { rootOf } from "../../protocol/plan.ts";
import { clearFilter, openFilterForm, resumeEverything, toggleList, togglePin } from "../actions/overview.ts";
import { KEY_DELAY_MS, MAIN_CONTEXTS } from "../state/keymap.ts";
import { memoize } from "../state/memo.ts";
import { tasksInOrder } from "../state/selection.ts";
import type { CockpitState } from "../state/store.ts";
import { onTask, section } from "./section.ts";

// The keys of the overview. Its Esc comes before the one that interrupts an agent, and after the one for a message.

export const OVERVIEW = section("Overview", "overview", ["overview"], {
  list: { keys: ["\\"], help: "Show the list, or the panes", enabled: hasTasks, run: toggleList },
  filter: { keys: ["/"], help: "Filter the tasks", enabled: hasTasks, run: openFilterForm },
  clear: {
    keys: ["escape"],
    label: ({ overview }) => (overview.filter ? "clear filter" : "panes"),
    help: "Clear the filter; to the panes",
    keyOnly: true,
    enabled: ({ overview, toast, deferred }) =>
      (overview.filter !== "" || overview.showsList) && !toast && !deferred,
    run: (cockpit) => (cockpit.store.getState().overview.filter ? clearFilter : toggleList)(cockpit),
  },
  pin: { keys: ["*"], help: "Pin or unpin the pane", ...onTask(togglePin), contexts: ["overview"] },
  resume: {
    keys: ["&"],
    label: (state) => (!state.zoom && countPaused(state) > 1 ? "resume all" : ""),
    help: "Resume all paused tasks",
    contexts: MAIN_CONTEXTS,
    delayMs: KEY_DELAY_MS.action,
    enabled: (state) => countPaused(state) > 0 || "No task is paused.",
    run: resumeEverything,
  },
});

function hasTasks(state: CockpitState): true | string {
  return tasksInOrder(state).length > 0 || "There is no task yet.";
}

/** A plan and its subtasks count as one. */
const countPaused = memoize((state: CockpitState): number => {
  const paused = tasksInOrder(state).filter((task) => task.state === "paused");
  return new Set(paused.map((task) => rootOf(state.engine, task))).size;
});
