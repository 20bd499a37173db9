import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { addressesIn, MAX_IMAGES } from "../../protocol/attachments.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import type { Attachments, Image } from "../../protocol/values.ts";
import { clipboardImage } from "../desktop/desktop.ts";
import { editText } from "../desktop/editor.ts";
import { droppedImages, readImageFile } from "../desktop/images.ts";
import {
  activeForm,
  draftIn,
  type Field,
  type FieldDraft,
  type FieldOption,
  type Form,
  suggestionsIn,
  withSuggestion,
} from "../state/dialogs.ts";
import { type Draft, draftOf, edit, textOf } from "../state/draft.ts";
import { withLatest } from "../state/history.ts";
import { keyOf } from "../state/keymap.ts";
import { memoize } from "../state/memo.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";
import type { Key } from "../terminal/keys.ts";
import { moveFocus, updateForm } from "./dialogs.ts";
import { hint, showToast } from "./feedback.ts";

// Typing into a form: editing, history, completion and attachments.

const CHOICE_STEPS: Record<string, number> = { left: -1, h: -1, right: 1, l: 1, space: 1 };
const VERTICAL_STEPS: Record<string, number> = { up: -1, "ctrl+p": -1, down: 1, "ctrl+n": 1 };
/**
 * An image appears in a draft as a placeholder, which can be edited like any text. It refers to bytes that this
 * cockpit holds, and not to a file, so that text from elsewhere cannot attach anything.
 */
const PLACEHOLDER = /\[image [^[\]\n]{1,60} #[\da-f]{6}\]/g;
const MAX_HELD_IMAGES = 20;

interface Focus {
  form: Form;
  field: Field;
  draft: Draft;
  recalled: FieldDraft["recalled"];
}

export function focusedField(state: CockpitState): Field | undefined {
  return focusIn(state)?.field;
}

/** False for a letter in a choice field. */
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
  const edited = field.options
    ? choose(field.options, draft, CHOICE_STEPS[key.name] ?? 0)
    : edit(draft, { ...key, text });
  // Past a field's first or last line, the arrows go through the history, and then to the other fields.
  if (step && edited.before === draft.before) {
    if (field.kind !== "message" || !recall(cockpit, focus, step)) moveFocus(cockpit, step);
    return;
  }
  setDraft(cockpit, focus, edited);
  if (form.suggestion > 0) updateForm(cockpit, { suggestion: 0 });
}

export function hasDraft(state: CockpitState): boolean {
  return draftToClear(state) !== undefined;
}

/** Ctrl-Y brings it back, and a message is also in the history. */
export function clearDraft(cockpit: Cockpit): void {
  const focus = draftToClear(cockpit.store.getState());
  if (!focus) return;
  const { form, field, draft, recalled } = focus;
  const text = textOf(draft);
  storeDraft(cockpit, { ...focus, recalled: undefined }, { ...draftOf(""), cut: text });
  updateForm(cockpit, { focus: form.focus, suggestion: 0 });
  if (field.kind === "message") {
    const kept = [recalled?.typed ?? "", text].filter((one) => one.trim());
    cockpit.store.setState(({ history }) => ({ history: withLatest(history, kept) }));
  }
  const quit = keyOf(cockpit.store.getState(), "cockpit.exit");
  hint(cockpit, `Cleared. Ctrl-Y brings it back, and ${quit} quits.`);
}

/** Steps a choice on, whichever field has the focus. */
export function chooseNext(cockpit: Cockpit, name: string): void {
  const focus = fieldsIn(cockpit.store.getState()).find(({ field }) => field.name === name);
  if (focus?.field.options) storeDraft(cockpit, focus, choose(focus.field.options, focus.draft, 1));
}

export async function pasteImage(cockpit: Cockpit): Promise<void> {
  const original = focusIn(cockpit.store.getState());
  const placeholder = holdImage(cockpit, await clipboardImage(process.env));
  const state = cockpit.store.getState();
  // The person may have typed on, or moved to another field.
  const focus = original && { ...original, draft: draftIn(state, original.form, original.field) };
  if (focus) setDraft(cockpit, focus, edit(focus.draft, { name: "paste", text: `${placeholder} ` }));
}

export function isSuggesting(state: CockpitState): boolean {
  const form = activeForm(state);
  return form !== null && suggestionsIn(state, form).length > 0;
}

export function acceptSuggestion(cockpit: Cockpit): void {
  const state = cockpit.store.getState();
  const focus = focusIn(state);
  const suggestion = focus && suggestionsIn(state, focus.form)[focus.form.suggestion];
  if (!focus || !suggestion) return;
  setDraft(cockpit, focus, withSuggestion(focus.draft, suggestion));
  updateForm(cockpit, { suggestion: 0 });
}

export async function editInEditor(cockpit: Cockpit): Promise<void> {
  const focus = focusIn(cockpit.store.getState());
  if (!focus) return;
  const text = await cockpit.host.releaseTerminal(() =>
    editText("message.md", textOf(focus.draft), (edited) => edited),
  );
  setDraft(cockpit, focus, draftOf(text.trimEnd()));
}

export function holdImage(cockpit: Cockpit, image: Image): string {
  const { images } = attachmentStore(cockpit);
  const digest = createHash("sha256").update(image.base64).digest("hex").slice(0, 6);
  const placeholder = `[image ${image.name.replace(/[[\]\p{Cc}]/gu, "_").slice(-60)} #${digest}]`;
  images.delete(placeholder);
  images.set(placeholder, image);
  for (const oldest of [...images.keys()].slice(0, -MAX_HELD_IMAGES)) images.delete(oldest);
  return placeholder;
}

/** A sent message with its images as a draft again. They are in the order of their placeholders, if it has any. */
export function withHeldImages(cockpit: Cockpit, text: string, images: Image[]): string {
  const old = [...new Set(text.match(PLACEHOLDER))];
  const held = images.map((image) => holdImage(cockpit, image));
  const replaced = text.replace(PLACEHOLDER, (placeholder) => held[old.indexOf(placeholder)] ?? placeholder);
  return [replaced, ...held.slice(old.length)].join(" ");
}

/** Records the addresses in text that pitwall put into a draft, so that they do not count as typed by the person. */
export function markAsGenerated(cockpit: Cockpit, text: string): void {
  for (const address of addressesIn(text) ?? []) attachmentStore(cockpit).generated.add(address);
}

/** `typed` is the part of a message that the person wrote. */
export function attachmentsOf(cockpit: Cockpit, typed: string): Attachments {
  const { images: held, generated } = attachmentStore(cockpit);
  const images = [...new Set(typed.match(PLACEHOLDER))].map((placeholder) => {
    const image = held.get(placeholder);
    if (image) return image;
    throw new UsageError(
      `This cockpit no longer holds ${placeholder}. Delete that, and add the image again.`,
    );
  });
  if (images.length > MAX_IMAGES) throw new UsageError(`One message takes ${MAX_IMAGES} images at most.`);
  return {
    images: images.length > 0 ? images : undefined,
    addresses: addressesIn(typed)?.filter((address) => !generated.has(address)),
  };
}

function focusIn(state: CockpitState): Focus | null {
  return fieldsIn(state)[activeForm(state)?.focus ?? 0] ?? null;
}

/** Each field of the open form, as if it had the focus. */
function fieldsIn(state: CockpitState): Focus[] {
  const form = activeForm(state);
  if (!form) return [];
  return form.fields(state).map((field, focus) => ({
    form: { ...form, focus },
    field,
    draft: draftIn(state, form, field),
    recalled: state.drafts[form.id]?.[field.name]?.recalled,
  }));
}

/** What the person has typed into the field with the focus, or else the form's message. */
function draftToClear(state: CockpitState): Focus | undefined {
  const typed = fieldsIn(state).filter(
    ({ field, draft }) => !field.options && ![field.initial, ""].includes(textOf(draft)),
  );
  return (
    typed.find(({ form }) => form.focus === activeForm(state)?.focus) ??
    typed.find(({ field }) => field.kind === "message")
  );
}

/** Editing a history entry makes it the draft, and moves the draft that it replaced into the history. */
function setDraft(cockpit: Cockpit, focus: Focus, draft: Draft): void {
  const { recalled } = focus;
  if (!recalled || textOf(draft) === textOf(focus.draft)) return storeDraft(cockpit, focus, draft);
  if (recalled.typed.trim())
    cockpit.store.setState(({ history }) => ({ history: withLatest(history, [recalled.typed]) }));
  storeDraft(cockpit, { ...focus, recalled: undefined }, draft);
}

function storeDraft({ store }: Cockpit, { form, field, recalled }: Focus, draft: Draft): void {
  const entry = { ...draft, kind: field.kind, recalled };
  store.setState(({ drafts }) => ({
    drafts: { ...drafts, [form.id]: { ...drafts[form.id], [field.name]: entry } },
  }));
}

/** Files are read at once, since a screenshot's temporary file may be gone in seconds. */
function withDroppedImages(cockpit: Cockpit, paste: string): string {
  try {
    const placeholders = droppedImages(paste, existsSync).map((file) =>
      holdImage(cockpit, readImageFile(file)),
    );
    return placeholders.length > 0 ? `${placeholders.join(" ")} ` : paste;
  } catch (error) {
    showToast(cockpit, "error", messageOf(error));
    return paste;
  }
}

function choose(options: FieldOption[], draft: Draft, step: number): Draft {
  const index = options.findIndex(({ value }) => value === textOf(draft)) + step;
  return draftOf(options.at(index % options.length)?.value ?? "");
}

/** Steps through the history. Returns false when already past the newest entry, at the person's own draft. */
function recall(cockpit: Cockpit, focus: Focus, step: number): boolean {
  const { history } = cockpit.store.getState();
  const { steps: from, typed } = focus.recalled ?? { steps: 0, typed: textOf(focus.draft) };
  const steps = from - step;
  if (steps < 0) return false;
  const text = steps === 0 ? typed : history.at(-steps);
  if (text === undefined) return true;
  storeDraft(cockpit, { ...focus, recalled: steps === 0 ? undefined : { steps, typed } }, draftOf(text));
  return true;
}

const attachmentStore = memoize(() => ({
  images: new Map<string, Image>(),
  generated: new Set<string>(),
}));
