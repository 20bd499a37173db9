import type { Task } from "../../../protocol/state.ts";
import { isActive } from "../../../protocol/task-states.ts";
import { composeQuestion } from "../../actions/new-task.ts";
import { switchMode } from "../../actions/pairing.ts";
import { openDevServer, steer } from "../../actions/task.ts";
import { selectedTask } from "../../roster.ts";
import type { CockpitState } from "../../store.ts";
import { onTask, section, WATCHING } from "./binding.ts";

/** The footer is short, so these keys show there only when they are the likely next step. */
function labelFor(word: (task: Task) => string | false): (state: CockpitState) => string {
  return (state) => {
    const task = selectedTask(state);
    return (task && word(task)) || "";
  };
}

export const PAIRING = section("Pairing", "pair", {
  finish: {
    keys: ["D"],
    label: labelFor((task) => task.waitsFor === "turn" && "finish"),
    help: "Finish: commit and check",
    ...onTask(steer("task.finish"), ({ alias, mode, state }) =>
      mode === "pairing" ? state !== "done" : `${alias} is not pairing, so it finishes by itself.`,
    ),
  },
  switch: {
    keys: ["H"],
    label: labelFor((task) =>
      task.mode === "question" ? "change code" : task.waitsFor === "turn" && "hand off",
    ),
    help: "Switch pairing, hands-off",
    ...onTask(switchMode, ({ alias, mode, state, plan, parent }) => {
      if (plan !== null || parent !== null) return "A planned task is always hands-off.";
      return mode !== "question" || !isActive(state) || `${alias} has not answered yet.`;
    }),
  },
  ask: { keys: ["A"], help: "Ask a question", modes: WATCHING, run: composeQuestion },
  browse: { keys: ["v"], help: "Open the dev server", ...onTask(openDevServer) },
});
