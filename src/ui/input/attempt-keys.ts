import { attemptViews } from "../../protocol/attempts.ts";
import { isRacing } from "../../protocol/kinds.ts";
import { rootOf } from "../../protocol/plan.ts";
import { attemptDetails, attemptStatus } from "../../protocol/present/attempts.ts";
import { isFinished, type Task } from "../../protocol/state.ts";
import { confirm } from "../actions/dialogs.ts";
import { acknowledge, trackScreen } from "../actions/feedback.ts";
import { zoomOn } from "../actions/navigation.ts";
import { activeSheet } from "../render/scene.ts";
import { selectedTask } from "../state/selection.ts";
import { blockAt, viewport } from "../state/sheet.ts";
import { type Cockpit, type CockpitState, snapshotOf } from "../state/store.ts";
import { attemptIn } from "../views/attempts.ts";
import { changes } from "../views/changes/view.ts";
import { plan } from "../views/plan.ts";
import { onTask, section } from "./section.ts";

export const ATTEMPTS = section("Tasks", "task", [], {
  pick: {
    keys: ["#"],
    label(state) {
      const task = selectedTask(state);
      if (!task || !(isRacing(rootOf(state.engine, task)) || state.zoom?.view === plan)) return "";
      return picksAtOnce(state, task) ? "pick" : "compare";
    },
    help: "Compare attempts, pick one",
    ...onTask(
      compareOrPick,
      (task, engine) => rootOf(engine, task).race !== undefined || `${task.alias} has no attempts.`,
    ),
  },
});

/** Only where the person has the evidence or an attempt's diff before them. */
function picksAtOnce({ zoom }: CockpitState, task: Task): boolean {
  return zoom?.view === plan || (task.isAttempt === true && zoom?.view === changes);
}

function compareOrPick(cockpit: Cockpit, task: Task): void {
  const state = cockpit.store.getState();
  const root = rootOf(state.engine, task);
  if (!picksAtOnce(state, task)) return zoomOn(cockpit, root.id, plan);
  const sheet = activeSheet(snapshotOf(cockpit));
  const block = sheet && blockAt(sheet.blocks, viewport(sheet).cursor)?.block;
  const attempts = attemptViews(state.engine, root);
  const meant = (block && attemptIn(block)) ?? task.subtask;
  const attempt = attempts.find(({ id }) => id === meant) ?? attempts[0];
  if (!attempt) return;
  const stopped = attempts.filter((other) => other !== attempt && !isFinished(other.state));
  const consequences = [
    ...attemptDetails(attempt),
    stopped.length > 0 && `That stops ${stopped.map((other) => other.task).join(", ")}.`,
    "You can pick another until the task has landed.",
  ];
  confirm(cockpit, {
    title: `Pick attempt ${attempt.id} (${attemptStatus(attempt)}) as the result of ${root.alias}?`,
    text: consequences.filter(Boolean).join(" "),
    async proceed() {
      const stayed = trackScreen(cockpit);
      const outcome = await cockpit.client.request("task.pick", { task: root.id, attempt: attempt.id });
      if (stayed()) zoomOn(cockpit, root.id, changes);
      acknowledge(cockpit, outcome, `Attempt ${attempt.id} is ${root.alias}'s result.`);
    },
  });
}
