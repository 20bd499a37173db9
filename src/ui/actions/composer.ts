import { existsSync } from "node:fs";
import { messageOf } from "../../protocol/failure.ts";
import { draftIn, suggestionsIn } from "../content/form.ts";
import { clipboardImage } from "../desktop/clipboard-image.ts";
import { editText } from "../desktop/editor.ts";
import { readImageFile } from "../desktop/image-files.ts";
import type { Entry, Field, Form } from "../dialogs.ts";
import { type Draft, draftOf, edit, textOf } from "../input/draft.ts";
import { droppedImages } from "../input/dropped-files.ts";
import { withLatest } from "../input/history.ts";
import type { Key } from "../input/keys.ts";
import { withMention } from "../input/mentions.ts";
import { isCommandLine, withCommand } from "../input/slash-commands.ts";
import type { Cockpit, CockpitState } from "../store.ts";
import { markFor } from "./enclosures.ts";
import { formInUse, moveFocus, updateForm } from "./forms.ts";
import { tell } from "./report.ts";

const CHOICE_STEPS: Record<string, number> = { left: -1, h: -1, right: 1, l: 1, space: 1 };
const VERTICAL_STEPS: Record<string, number> = { up: -1, "ctrl+p": -1, down: 1, "ctrl+n": 1 };

interface Focus {
  form: Form;
  field: Field;
  draft: Draft;
  recalled: Entry["recalled"];
}

function focusIn(state: CockpitState): Focus | null {
  const form = formInUse(state);
  const field = form?.fields(state)[form.focus];
  if (!form || !field) return null;
  const recalled = state.drafts[form.id]?.[field.name]?.recalled;
  return { form, field, draft: draftIn(state, form, field), recalled };
}

export function focusedField(state: CockpitState): Field | undefined {
  return focusIn(state)?.field;
}

/** An entry of the history becomes the draft once it is changed, and the draft that it replaced joins the history. */
function setDraft(cockpit: Cockpit, focus: Focus, draft: Draft): void {
  const { recalled } = focus;
  if (!recalled || textOf(draft) === textOf(focus.draft)) return keep(cockpit, focus, draft);
  if (recalled.typed.trim())
    cockpit.store.setState(({ history }) => ({ history: withLatest(history, [recalled.typed]) }));
  keep(cockpit, { ...focus, recalled: undefined }, draft);
}

function keep({ store }: Cockpit, { form, field, recalled }: Focus, draft: Draft): void {
  const entry = { ...draft, kind: field.kind, recalled };
  store.setState(({ drafts }) => ({
    drafts: { ...drafts, [form.id]: { ...drafts[form.id], [field.name]: entry } },
  }));
}

/** False for a letter in a field that offers only a choice. */
export function takesKey(state: CockpitState, { name, text }: Key): boolean {
  return !focusedField(state)?.options || text === "" || name in CHOICE_STEPS;
}

export function typeInto(cockpit: Cockpit, key: Key): void {
  const state = cockpit.store.getState();
  const focus = focusIn(state);
  if (!focus) return;
  const { form, field, draft } = focus;
  const step = VERTICAL_STEPS[key.name];
  const { length: offered } = step ? suggestionsIn(state, form) : [];
  if (step && offered > 0)
    return updateForm(cockpit, { suggestion: (form.suggestion + step + offered) % offered });

  const text = key.name === "paste" && field.takesImages ? withDroppedImages(cockpit, key.text) : key.text;
  const edited = field.options ? choose(field.options, draft, key) : edit(draft, { ...key, text });
  // Beyond a field's first and last line lie its history, and then the other fields.
  if (step && edited.before === draft.before) {
    if (field.kind !== "words" || !recall(cockpit, focus, step)) moveFocus(cockpit, step);
    return;
  }
  setDraft(cockpit, focus, edited);
  if (form.suggestion > 0) updateForm(cockpit, { suggestion: 0 });
}

/** Files are read at once, since a screenshot's may be gone in seconds. */
function withDroppedImages(cockpit: Cockpit, paste: string): string {
  try {
    const marks = droppedImages(paste, existsSync).map((file) => markFor(cockpit, readImageFile(file)));
    return marks.length > 0 ? `${marks.join(" ")} ` : paste;
  } catch (error) {
    tell(cockpit, "error", messageOf(error));
    return paste;
  }
}

export async function pasteImage(cockpit: Cockpit): Promise<void> {
  const asked = focusIn(cockpit.store.getState());
  const mark = markFor(cockpit, await clipboardImage(process.env));
  const state = cockpit.store.getState();
  // The person may have typed on, or moved to another field.
  const focus = asked && { ...asked, draft: draftIn(state, asked.form, asked.field) };
  if (focus) setDraft(cockpit, focus, edit(focus.draft, { name: "paste", text: `${mark} ` }));
}

function choose(options: NonNullable<Field["options"]>, draft: Draft, key: Key): Draft {
  const index = options.findIndex(({ value }) => value === textOf(draft)) + (CHOICE_STEPS[key.name] ?? 0);
  return draftOf(options.at(index % options.length)?.value ?? "");
}

/** Returns false below the newest entry. What was typed before comes back there. */
function recall(cockpit: Cockpit, focus: Focus, step: number): boolean {
  const { history } = cockpit.store.getState();
  const { steps: from, typed } = focus.recalled ?? { steps: 0, typed: textOf(focus.draft) };
  const steps = from - step;
  if (steps < 0) return false;
  const text = steps === 0 ? typed : history.at(-steps);
  if (text === undefined) return true;
  keep(cockpit, { ...focus, recalled: steps === 0 ? undefined : { steps, typed } }, draftOf(text));
  return true;
}

export function isSuggesting(state: CockpitState): boolean {
  const form = formInUse(state);
  return form !== null && suggestionsIn(state, form).length > 0;
}

export function acceptSuggestion(cockpit: Cockpit): void {
  const state = cockpit.store.getState();
  const focus = focusIn(state);
  const file = focus && suggestionsIn(state, focus.form)[focus.form.suggestion];
  if (!focus || !file) return;
  setDraft(cockpit, focus, (isCommandLine(file) ? withCommand : withMention)(focus.draft, file));
  updateForm(cockpit, { suggestion: 0 });
}

export async function editInEditor(cockpit: Cockpit): Promise<void> {
  const focus = focusIn(cockpit.store.getState());
  if (!focus) return;
  const text = await cockpit.host.lend(() => editText("message.md", textOf(focus.draft), (edited) => edited));
  setDraft(cockpit, focus, draftOf(text.trimEnd()));
}
