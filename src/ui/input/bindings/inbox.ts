import type { Approval } from "../../../protocol/state.ts";
import {
  answerByKey,
  composeAnswer,
  composeDenial,
  hasHadTime,
  hasReadAll,
  requestOverflows,
  scrollRequest,
} from "../../actions/approval.ts";
import { stepInbox, zoomOnRequest } from "../../actions/navigation.ts";
import { showSavedRules } from "../../actions/saved-rules.ts";
import { changePlan } from "../../actions/work.ts";
import { sceneOf } from "../../scene.ts";
import type { CockpitState } from "../../store.ts";
import { ANY_PAGE, type Binding, ON_A_TASK, SILENCE, WATCHING, section, setting } from "./binding.ts";

const requestIn = (state: CockpitState): Approval | undefined => sceneOf(state)?.approval?.request;

/** The palette covers the request, so it offers no answer to one. */
function onRequest(
  run: Binding["run"],
  kind?: Approval["kind"],
): Pick<Binding, "modes" | "able" | "run" | "keyOnly" | "answers" | "silence" | "ready"> {
  const able = (state: CockpitState): boolean | string => {
    const request = requestIn(state);
    return request
      ? request.kind === (kind ?? request.kind) || `This is not a ${kind}.`
      : "Nothing waits for approval.";
  };
  return {
    modes: WATCHING,
    keyOnly: true,
    answers: true,
    silence: SILENCE.consent,
    ready: hasHadTime,
    able,
    run,
  };
}

function worded(usual: string, others: Partial<Record<Approval["kind"], string>>): Binding["label"] {
  return (state) => others[requestIn(state)?.kind ?? "command"] ?? usual;
}

const scrolling = { modes: WATCHING, keyOnly: true, able: requestOverflows };

export const INBOX = section("Inbox", "inbox", {
  allow: {
    keys: ["y"],
    label: worded("allow once", {
      plan: "accept",
      question: "yes",
      memory: "remember",
      check: "let it pass",
    }),
    help: "Allow once",
    ...onRequest((cockpit) => answerByKey(cockpit, "once")),
    ready: hasReadAll,
  },
  always: {
    keys: ["a"],
    label: (state) => (requestIn(state)?.always.length ? "always" : ""),
    help: "Allow and save the rule",
    ...onRequest((cockpit) => answerByKey(cockpit, "always")),
    ready: hasReadAll,
  },
  deny: {
    keys: ["n"],
    label: worded("deny", { plan: "refuse", question: "no", memory: "do not" }),
    help: "Deny",
    ...onRequest((cockpit) => answerByKey(cockpit, "deny")),
  },
  explain: {
    keys: ["N"],
    label: worded("deny with a reason", { plan: "send back", question: "", memory: "" }),
    help: "Deny with a reason",
    ...onRequest(composeDenial),
  },
  answer: {
    keys: ["w"],
    label: "write an answer",
    help: "Answer a question",
    ...onRequest(composeAnswer, "question"),
  },
  editPlan: { keys: ["e"], label: "edit", help: "Edit a proposed plan", ...onRequest(changePlan, "plan") },
  more: {
    keys: ["space", "pagedown"],
    help: "Scroll a long request",
    ...scrolling,
    run: (cockpit) => scrollRequest(cockpit, Infinity),
  },
  less: {
    keys: ["b", "pageup"],
    help: "Scroll it back",
    ...scrolling,
    run: (cockpit) => scrollRequest(cockpit, -Infinity),
  },
  open: { keys: ["I"], help: "List all that waits", modes: ON_A_TASK, run: setting({ inbox: true }) },
  next: {
    keys: ["j", "down"],
    label: "next",
    help: "Next in that list",
    modes: ["inbox"],
    keyOnly: true,
    run: (cockpit) => stepInbox(cockpit, 1),
  },
  previous: {
    keys: ["k", "up"],
    help: "Previous in that list",
    modes: ["inbox"],
    keyOnly: true,
    run: (cockpit) => stepInbox(cockpit, -1),
  },
  zoom: {
    keys: ["enter"],
    label: "its task",
    help: "Zoom in on its task",
    modes: ["inbox"],
    run: zoomOnRequest,
  },
  close: {
    keys: ["escape", "q", "I"],
    label: "back",
    help: "Leave the list",
    modes: ["inbox"],
    run: setting({ inbox: false }),
  },
  rules: {
    keys: [],
    help: "Policy: list, forget saved rules and hosts",
    modes: ANY_PAGE,
    run: showSavedRules,
  },
});
