import {
  acceptSuggestion,
  editInEditor,
  focusedField,
  isSuggesting,
  pasteImage,
} from "../../actions/composer.ts";
import { hasSeenQuestion, proceed } from "../../actions/confirm.ts";
import { formInUse, moveFocus, submitForm } from "../../actions/forms.ts";
import { pick } from "../../actions/palette.ts";
import { SILENCE, section, setting } from "./binding.ts";

const close = setting({ dialog: null });

export const DIALOGS = section("Writing", "dialog", {
  complete: {
    keys: ["tab", "enter"],
    label: "complete",
    help: "Complete @file or /command",
    modes: ["form"],
    able: isSuggesting,
    run: acceptSuggestion,
  },
  send: { keys: ["enter"], label: "send", help: "Send (new line: Ctrl-J)", modes: ["form"], run: submitForm },
  next: {
    keys: ["tab"],
    label: "next field",
    help: "Next field (← → choose)",
    modes: ["form"],
    able: (state) => (formInUse(state)?.fields(state).length ?? 0) > 1,
    run: (cockpit) => moveFocus(cockpit, 1),
  },
  previous: {
    keys: ["shift+tab"],
    help: "Previous field",
    modes: ["form"],
    run: (cockpit) => moveFocus(cockpit, -1),
  },
  editor: {
    keys: ["ctrl+g"],
    label: "editor",
    help: "Write in $EDITOR",
    modes: ["form"],
    able: (state) => focusedField(state)?.kind === "words",
    run: editInEditor,
  },
  image: {
    keys: ["ctrl+v"],
    label: "image",
    help: "Paste an image",
    modes: ["form"],
    able: (state) => focusedField(state)?.takesImages === true,
    run: pasteImage,
  },
  pick: { keys: ["enter"], label: "run", help: "Run the palette's choice", modes: ["picker"], run: pick },
  close: {
    keys: ["escape"],
    label: "close",
    help: "Close, keep the draft",
    modes: ["form", "picker"],
    run: close,
  },
  // Not Enter, which opens some of these questions and would answer them when pressed twice.
  yes: {
    keys: ["y"],
    label: "yes",
    help: "Confirm",
    modes: ["confirmation"],
    silence: SILENCE.consent,
    ready: hasSeenQuestion,
    run: proceed,
  },
  no: {
    keys: ["n", "escape", "q"],
    label: "no",
    help: "Do not confirm",
    modes: ["confirmation"],
    run: close,
  },
});
