import type { Approval } from "../../protocol/state.ts";
import {
  answerByKey,
  askingForEdits,
  changePlan,
  hasReadAll,
  hasSeenRequest,
  openAnswerForm,
  openDenialForm,
  pickOption,
  scrollRequest,
  showSavedRules,
} from "../actions/approvals.ts";
import { stepInbox, zoomOnRequest } from "../actions/navigation.ts";
import { sceneOf } from "../render/scene.ts";
import {
  KEY_DELAY_MS,
  type KeyBinding,
  MAIN_CONTEXTS,
  NON_DIALOG_CONTEXTS,
  TASK_CONTEXTS,
} from "../state/keymap.ts";
import { conversationTask } from "../state/seat.ts";
import type { Cockpit, CockpitState, Direction } from "../state/store.ts";
import { inside } from "../terminal/layout.ts";
import { type BindingOptions, moveKey, section, setsState } from "./section.ts";

const NOTHING_WAITS = "Nothing waits for approval.";
const NEEDS_AN_OPTION = "This question has options: pick one by its number.";

export const INBOX = section("Inbox", "inbox", MAIN_CONTEXTS, {
  pick: {
    keys: ["1", "2", "3", "4", "5", "6", "7", "8", "9"],
    label: (state) => `to ${requestIn(state)?.options?.length ?? 1} pick`,
    help: "Pick an option",
    ...onRequest((cockpit, { name }) => {
      const { keys = [] } = cockpit.store.getState().bindings.find(({ id }) => id === "inbox.pick") ?? {};
      return pickOption(cockpit, keys.indexOf(name) + 1);
    }),
    enabled: offersOptions,
    ready: hasReadAll,
  },
  allow: {
    keys: ["y"],
    label: labelByKind("allow once", {
      plan: "accept",
      question: "yes",
      memory: "remember",
      check: "let it pass",
    }),
    help: "Allow once",
    ...onRequest((cockpit) => answerByKey(cockpit, "once")),
    enabled: takesYes,
    ready: hasReadAll,
  },
  always: {
    keys: ["a"],
    label(state) {
      const request = requestIn(state);
      if (request && askingForEdits(state, request)) return "accept edits from now on";
      return request?.always.length ? "always" : "";
    },
    help: "Allow from now on",
    ...onRequest((cockpit) => answerByKey(cockpit, "always")),
    enabled: takesYes,
    ready: hasReadAll,
  },
  deny: {
    keys: ["n"],
    label: labelByKind("deny", { plan: "refuse", question: "no", memory: "do not" }),
    help: "Deny",
    ...onRequest((cockpit) => answerByKey(cockpit, "deny")),
  },
  explain: {
    keys: ["N"],
    label: labelByKind("deny with a reason", { plan: "send back", question: "", memory: "" }),
    help: "Deny with a reason",
    ...onRequest(openDenialForm),
  },
  answer: {
    keys: ["w"],
    label: "write an answer",
    help: "Answer a question",
    ...onRequest(openAnswerForm, "question"),
  },
  editPlan: { keys: ["e"], label: "edit", help: "Edit a proposed plan", ...onRequest(changePlan, "plan") },
  more: { ...moveKey(["space", "pagedown"], "Scroll a long request", pageRequest, 1), enabled: overflows },
  less: { ...moveKey(["b", "pageup"], "Scroll it back", pageRequest, -1), enabled: overflows },
  open: {
    keys: ["I"],
    help: "List all that waits",
    contexts: TASK_CONTEXTS,
    run: setsState({ inbox: true }),
  },
  next: { ...moveKey(["j", "down"], "Next in that list", stepInbox, 1), label: "next", contexts: ["inbox"] },
  previous: { ...moveKey(["k", "up"], "Previous in that list", stepInbox, -1), contexts: ["inbox"] },
  zoom: {
    keys: ["enter"],
    label: "its task",
    help: "Zoom in on its task",
    contexts: ["inbox"],
    run: zoomOnRequest,
  },
  close: {
    keys: ["escape", "q", "I"],
    label: "back",
    help: "Leave the list",
    contexts: ["inbox"],
    run: setsState({ inbox: false }),
  },
  rules: {
    keys: [],
    help: "Policy: list, forget saved rules and hosts",
    contexts: NON_DIALOG_CONTEXTS,
    run: showSavedRules,
  },
});

/** For an answer to the approval on screen. The palette would cover the approval, so it leaves answers out. */
function onRequest(run: KeyBinding["run"], kind?: Approval["kind"]): Omit<BindingOptions, "keys" | "help"> {
  function enabled(state: CockpitState): boolean | string {
    const request = requestIn(state);
    if (!request) return NOTHING_WAITS;
    return request.kind === (kind ?? request.kind) || `This is not a ${kind}.`;
  }
  return { keyOnly: true, answers: true, delayMs: KEY_DELAY_MS.consent, ready: hasSeenRequest, enabled, run };
}

function labelByKind(usual: string, others: Partial<Record<Approval["kind"], string>>): KeyBinding["label"] {
  return (state) => others[requestIn(state)?.kind ?? "command"] ?? usual;
}

function takesYes(state: CockpitState): boolean | string {
  const request = requestIn(state);
  return request ? !request.options || NEEDS_AN_OPTION : NOTHING_WAITS;
}

/** In any other view of a task, a digit is meant for the views. */
function offersOptions(state: CockpitState): boolean {
  const request = requestIn(state);
  return !!request?.options && (state.inbox || !state.zoom || conversationTask(state)?.id === request.task);
}

export function overflows(state: CockpitState): boolean {
  const dock = sceneOf(state)?.approval;
  return !!dock && dock.rows.length > inside(dock.rect).height;
}

function pageRequest(cockpit: Cockpit, direction: Direction): void {
  scrollRequest(cockpit, direction * Infinity);
}

function requestIn(state: CockpitState): Approval | undefined {
  return sceneOf(state)?.approval?.request;
}
