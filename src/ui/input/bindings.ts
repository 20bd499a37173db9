import {
  acceptSuggestion,
  editInEditor,
  focusedField,
  isSuggesting,
  pasteImage,
} from "../actions/composer.ts";
import {
  hasSeenConfirmation,
  moveFocus,
  openPalette,
  pick,
  proceed,
  submitForm,
} from "../actions/dialogs.ts";
import { openApiKeyForm } from "../actions/new-task.ts";
import { activeForm } from "../state/dialogs.ts";
import {
  ALL_CONTEXTS,
  KEY_DELAY_MS,
  type KeyBinding,
  MAIN_CONTEXTS,
  NON_DIALOG_CONTEXTS,
} from "../state/keymap.ts";
import { ATTEMPTS } from "./attempt-keys.ts";
import { CHANGES } from "./changes-keys.ts";
import { CHAT } from "./chat-keys.ts";
import { toggleHelp } from "./help.ts";
import { INBOX } from "./inbox-keys.ts";
import { LANDING } from "./landing-keys.ts";
import { DEFERRED_PAGE, NAVIGATION, READING, VIEW_KEYS } from "./navigation-keys.ts";
import { isSeated } from "../state/seat.ts";
import type { CockpitState } from "../state/store.ts";
import { OVERVIEW } from "./overview-keys.ts";
import { section, setsState } from "./section.ts";
import { BRANCH, CLEANUP, CODE, ENVIRONMENT, PAIRING, SHARING, TASKS } from "./task-keys.ts";
import { TURNS } from "./turn-keys.ts";

// The table of all keys, with the sections for dialogs and the cockpit itself.

/** Actions that change a task or release the terminal. A word that starts with their letter must not trigger them. */
const DELAYS: Record<string, number> = {
  ...Object.fromEntries(
    [
      ...["task.resume", "task.land", "task.shell", "task.interrupt", "task.pause", "task.cancel"],
      ...["task.compact", "task.raise", "pair.finish", "pair.switch", "pair.browse", "branch.edit"],
      ...["branch.sync", "tidy.archive", "tidy.remove", "cockpit.quit", "task.secondShell"],
    ].map((id) => [id, KEY_DELAY_MS.action]),
  ),
  // The rest of the word would become the title, and Enter would publish it.
  "branch.pull": KEY_DELAY_MS.consent,
};

const hasSeveralFields = (state: CockpitState): boolean => (activeForm(state)?.fields(state).length ?? 0) > 1;
const close = setsState({ dialog: null });

const DIALOGS = section("Writing", "dialog", ["form"], {
  complete: {
    keys: ["tab", "enter"],
    label: "complete",
    help: "Complete @file or /command",
    enabled: isSuggesting,
    run: acceptSuggestion,
  },
  send: {
    keys: ["enter"],
    label: (state) => activeForm(state)?.verb?.(state) ?? "send",
    help: "Send (new line: Ctrl-J)",
    run: submitForm,
  },
  next: {
    keys: ["tab"],
    label: "next field",
    help: "Next field (← → choose)",
    enabled: hasSeveralFields,
    run: (cockpit) => moveFocus(cockpit, 1),
  },
  previous: {
    keys: ["shift+tab"],
    help: "Previous field",
    enabled: hasSeveralFields,
    run: (cockpit) => moveFocus(cockpit, -1),
  },
  editor: {
    keys: ["ctrl+g"],
    label: "editor",
    help: "Write in $EDITOR",
    enabled: (state) => focusedField(state)?.kind === "message",
    run: editInEditor,
  },
  image: {
    keys: ["ctrl+v"],
    label: "image",
    help: "Paste an image",
    enabled: (state) => focusedField(state)?.takesImages === true,
    run: pasteImage,
  },
  pick: { keys: ["enter"], label: "run", help: "Run the palette's choice", contexts: ["picker"], run: pick },
  close: {
    keys: ["escape"],
    label: (state) => (isSeated(state) ? "keys" : "close"),
    help: "Close, keep the draft",
    contexts: ["form", "picker"],
    run: close,
  },
  // Not Enter, which opens some of these questions and would answer them when pressed twice.
  yes: {
    keys: ["y"],
    label: "yes",
    help: "Confirm",
    contexts: ["confirmation"],
    delayMs: KEY_DELAY_MS.consent,
    ready: hasSeenConfirmation,
    run: proceed,
  },
  no: {
    keys: ["n", "escape", "q"],
    label: "no",
    help: "Do not confirm",
    contexts: ["confirmation"],
    run: close,
  },
});

const COCKPIT = section("Cockpit", "cockpit", MAIN_CONTEXTS, {
  palette: {
    keys: [":", "ctrl+p"],
    label: "commands",
    help: "Find a command or task",
    contexts: NON_DIALOG_CONTEXTS,
    keyOnly: true,
    run: openPalette,
  },
  help: {
    keys: ["?"],
    label: "help",
    help: "List the keys",
    contexts: NON_DIALOG_CONTEXTS,
    run: toggleHelp,
  },
  key: { keys: [], help: "Give pitwall an API key", run: openApiKeyForm },
  quit: {
    keys: ["q"],
    label: "quit",
    help: "Quit; agents carry on",
    contexts: ["overview"],
    run: ({ host }) => host.quit(),
  },
  exit: {
    keys: ["ctrl+c"],
    help: "Quit from anywhere",
    contexts: ALL_CONTEXTS,
    keyOnly: true,
    run: ({ host }) => host.quit(),
  },
  suspend: { keys: ["ctrl+z"], help: "Suspend", contexts: ALL_CONTEXTS, run: ({ host }) => host.suspend() },
  redraw: { keys: ["ctrl+l"], help: "Redraw", contexts: ALL_CONTEXTS, run: ({ host }) => host.redraw() },
});

/**
 * Feeds dispatch, the footer, the help, the palette and docs/keys.md. The first enabled binding gets a key,
 * and the footer keeps this order.
 */
export const BINDINGS: KeyBinding[] = [
  ...INBOX,
  ...DEFERRED_PAGE,
  ...CHANGES,
  ...LANDING,
  ...OVERVIEW,
  ...ATTEMPTS,
  ...TASKS,
  ...BRANCH,
  ...PAIRING,
  ...READING,
  ...TURNS,
  ...NAVIGATION,
  ...VIEW_KEYS,
  ...ENVIRONMENT,
  ...CODE,
  ...SHARING,
  ...CLEANUP,
  ...DIALOGS,
  ...CHAT,
  ...COCKPIT,
].map((binding) => ({ delayMs: DELAYS[binding.id], ...binding }));
