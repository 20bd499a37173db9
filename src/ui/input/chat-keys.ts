import type { Task } from "../../protocol/state.ts";
import { cycleApprovalMode, openApprovalModeForm } from "../actions/approval-mode.ts";
import { scrollRequest } from "../actions/approvals.ts";
import { takeBack, undo } from "../actions/chat.ts";
import { clearDraft, hasDraft } from "../actions/composer.ts";
import { stepList } from "../actions/navigation.ts";
import { cycleTaskMode, isTaskForm } from "../actions/new-task.ts";
import { scrollPages } from "../actions/sheet.ts";
import { KEY_DELAY_MS, type KeyBinding } from "../state/keymap.ts";
import { addressee, draftTo, hasQueuedMessage, isSeated } from "../state/seat.ts";
import type { Cockpit, CockpitState, Direction } from "../state/store.ts";
import { overflows } from "./inbox-keys.ts";
import { moveKey, onTask, section } from "./section.ts";

// The keys for talking to a task. They come after those of every form, and before the cockpit's own.

export const CHAT = [
  ...section("Writing", "dialog", ["form"], {
    clear: { keys: ["ctrl+c"], help: "Clear the draft", enabled: hasDraft, run: clearDraft },
    mode: { keys: ["ctrl+t"], help: "New task: the next mode", enabled: isTaskForm, run: cycleTaskMode },
  }),
  ...section("Talking to a task", "chat", ["form"], {
    approvals: {
      keys: ["@"],
      help: "Change the approval mode",
      delayMs: KEY_DELAY_MS.action,
      ...onTask(openApprovalModeForm),
    },
    undo: { keys: [], help: "Take your last message back", ...onTask(undo) },
    cycle: {
      keys: ["shift+tab"],
      label: "approvals",
      help: "The next approval mode",
      ...onAddressee(cycleApprovalMode),
    },
    recall: {
      keys: ["up"],
      help: "Take a queued message back",
      ...onAddressee(
        takeBack,
        (state, task) => !draftTo(state, task) && hasQueuedMessage(state.engine, task),
      ),
    },
    pageUp: { ...moveKey(["pageup"], "Scroll the conversation", scroll, -1), enabled: isSeated },
    pageDown: { ...moveKey(["pagedown"], "Scroll it on", scroll, 1), enabled: isSeated },
    next: { ...moveKey(["tab"], "Next task", stepList, 1), enabled: isSeated },
  }),
];

/** For an action on the task that the open form writes to. */
function onAddressee(
  act: (cockpit: Cockpit, task: Task) => Promise<void> | void,
  applies: (state: CockpitState, task: Task) => boolean = () => true,
): Pick<KeyBinding, "enabled" | "run"> {
  return {
    enabled(state) {
      const task = addressee(state);
      return task !== undefined && applies(state, task);
    },
    run(cockpit) {
      const task = addressee(cockpit.store.getState());
      return task && act(cockpit, task);
    },
  };
}

/** A question that is too long for its box goes first. */
function scroll(cockpit: Cockpit, direction: Direction): Promise<void> | void {
  return overflows(cockpit.store.getState())
    ? scrollRequest(cockpit, direction * Infinity)
    : scrollPages(cockpit, direction);
}
