import { rootOf } from "../../protocol/plan.ts";
import { statusLabel } from "../../protocol/present/status.ts";
import {
  activeForm,
  type Choice,
  type Confirmation,
  draftIn,
  type Field,
  type Form,
  matchingChoices,
} from "../state/dialogs.ts";
import { draftOf, edit, textOf } from "../state/draft.ts";
import { withLatest } from "../state/history.ts";
import { enabledBindings, keyNames, READING_TIME_MS } from "../state/keymap.ts";
import { listedTasks } from "../state/selection.ts";
import type { Cockpit } from "../state/store.ts";
import type { Key } from "../terminal/keys.ts";
import { clamp } from "../terminal/layout.ts";
import { hint } from "./feedback.ts";
import { zoomOn } from "./navigation.ts";

// Opening and submitting forms, confirmations and the palette.

const PALETTE_STEPS: Record<string, number> = {
  up: -1,
  "ctrl+p": -1,
  "shift+tab": -1,
  down: 1,
  "ctrl+n": 1,
  tab: 1,
};

export type FormOptions = Pick<
  Form,
  "id" | "title" | "intro" | "submit" | "verb" | "builtIns" | "caption" | "chat"
> & {
  /** A function, if the fields depend on state that can change while the form is open. */
  fields: Field[] | Form["fields"];
  /** The task whose files `@` completes; by default, the checkout's. */
  task?: string;
};

export function openForm(cockpit: Cockpit, { task, fields, ...options }: FormOptions): void {
  const { store } = cockpit;
  const form: Form = {
    ...options,
    kind: "form",
    fields: Array.isArray(fields) ? () => fields : fields,
    focus: 0,
    sending: false,
    files: [],
    suggestion: 0,
  };
  store.setState({ dialog: form });
  if (form.fields(store.getState()).some(({ kind }) => kind === "message"))
    loadCompletions(cockpit, form.id, task);
}

/** If these requests fail, the form only lacks completion. */
export function loadCompletions(cockpit: Cockpit, form: string, task?: string): void {
  const { store, client } = cockpit;
  const whenLoaded = (change: Promise<Partial<Form>>): void =>
    void change.then(
      (loaded) => activeForm(store.getState())?.id === form && updateForm(cockpit, loaded),
      () => undefined,
    );
  whenLoaded(client.request("project.files", { task }).then((files) => ({ files })));
  whenLoaded(client.request("commands.list", { task }).then(({ commands }) => ({ commands })));
}

export function updateForm({ store }: Cockpit, change: Partial<Form>): void {
  const form = activeForm(store.getState());
  if (form) store.setState({ dialog: { ...form, ...change } });
}

export function moveFocus(cockpit: Cockpit, step: number): void {
  const state = cockpit.store.getState();
  const form = activeForm(state);
  const count = form?.fields(state).length ?? 1;
  updateForm(cockpit, { focus: ((form?.focus ?? 0) + step + count) % count });
}

/** The form closes and its drafts are deleted only once `submit` has succeeded. */
export async function submitForm(cockpit: Cockpit): Promise<void> {
  const { store } = cockpit;
  const state = store.getState();
  const form = activeForm(state);
  if (!form) return;
  if (form.chat?.isSeat) return submitSeat(cockpit, form);
  const entered = form
    .fields(state)
    .map((field) => ({ ...field, value: textOf(draftIn(state, form, field)) }));
  const sending = { ...form, sending: true };
  const replaceForm = (dialog: Form | null): void => {
    if (store.getState().dialog === sending) store.setState({ dialog });
  };
  store.setState({ dialog: sending });
  try {
    await form.submit(Object.fromEntries(entered.map(({ name, value }) => [name, value])));
  } catch (error) {
    replaceForm(form);
    throw error;
  }
  replaceForm(null);
  const messages = entered
    .filter(({ kind, value }) => kind === "message" && value.trim())
    .map(({ value }) => value);
  store.setState(({ drafts, history, formsSent }) => ({
    formsSent: formsSent + 1,
    // The person may have opened the form again during a slow send, and typed more.
    drafts: Object.fromEntries(Object.entries(drafts).filter(([, kept]) => kept !== state.drafts[form.id])),
    history: withLatest(history, messages),
  }));
}

/** The draft is emptied at once, so that the next message can be typed during a slow send. One that fails comes back. */
async function submitSeat(cockpit: Cockpit, form: Form): Promise<void> {
  const { drafts, history, formsSent } = cockpit.store.getState();
  const { [form.id]: sent, ...others } = drafts;
  const text = sent?.text ? textOf(sent.text) : "";
  if (text.trim() === "") return;
  cockpit.store.setState({ drafts: others, history: withLatest(history, [text]), formsSent: formsSent + 1 });
  try {
    await form.submit({ text });
  } catch (error) {
    prependToDraft(cockpit, form.id, "text", text);
    throw error;
  }
}

/** Puts a message back into a field, on a line before what has been typed there since. */
export function prependToDraft({ store }: Cockpit, form: string, field: string, text: string): void {
  store.setState(({ drafts }) => {
    const since = drafts[form]?.[field];
    const whole = [text, since && textOf(since)].filter(Boolean).join("\n");
    return {
      drafts: { ...drafts, [form]: { ...drafts[form], [field]: { ...draftOf(whole), kind: "message" } } },
    };
  });
}

/** A form with one text field. */
export function prompt(
  cockpit: Cockpit,
  { title, label, placeholder }: Record<"title" | "label" | "placeholder", string>,
  use: (answer: string) => Promise<void>,
): void {
  openForm(cockpit, {
    id: title,
    title,
    fields: [{ name: "answer", label, placeholder }],
    submit: ({ answer = "" }) => use(answer.trim()),
  });
}

export function confirm({ store }: Cockpit, confirmation: Omit<Confirmation, "kind">): void {
  store.setState({ dialog: { ...confirmation, kind: "confirmation" } });
}

/** For a confirmation that opens on the engine's reply, when the person may already be pressing another key. */
export function confirmAfterReply(
  cockpit: Cockpit,
  confirmation: Omit<Confirmation, "kind" | "notBefore">,
): void {
  confirm(cockpit, { ...confirmation, notBefore: cockpit.host.now() + READING_TIME_MS });
}

export function hasSeenConfirmation(cockpit: Cockpit): boolean {
  const { dialog } = cockpit.store.getState();
  const isEarly = dialog?.kind === "confirmation" && cockpit.host.now() < (dialog.notBefore ?? 0);
  if (isEarly) hint(cockpit, "This question has only just appeared: press again.");
  return !isEarly;
}

export async function proceed(cockpit: Cockpit): Promise<void> {
  const { dialog } = cockpit.store.getState();
  if (dialog?.kind !== "confirmation" || !hasSeenConfirmation(cockpit)) return;
  cockpit.store.setState({ dialog: null });
  await dialog.proceed();
}

/** Offers every action that applies now, with its keys, and every task. */
export function openPalette({ store }: Cockpit, key: Key): void {
  const state = store.getState();
  const actions = enabledBindings(state)
    .filter(({ keyOnly }) => !keyOnly)
    .map((binding): Choice => ({
      label: binding.help,
      note: keyNames(binding),
      names: [binding.id],
      run: (cockpit) => binding.run(cockpit, key),
    }));
  const listed = new Set(listedTasks(state));
  // Reversed, because a split subtask has two tasks under one alias, and the later one should match first.
  const unlisted = Object.values(state.engine.tasks)
    .filter((task) => !listed.has(task) && !rootOf(state.engine, task).removal)
    .reverse();
  const tasks = [...listed, ...unlisted].map((task): Choice => ({
    label: `${task.alias} ${task.title}`,
    note: statusLabel(task),
    names: [task.alias, task.title],
    task: task.alias,
    hidden: !listed.has(task),
    run: (cockpit) => zoomOn(cockpit, task.id),
  }));
  const choices = [...actions, ...tasks];
  store.setState({ dialog: { kind: "picker", title: "Commands and tasks", choices, query: "", marked: 0 } });
}

export function typeIntoPicker({ store }: Cockpit, key: Key): void {
  const { dialog } = store.getState();
  if (dialog?.kind !== "picker") return;
  const step = PALETTE_STEPS[key.name];
  const change = step
    ? { marked: clamp(dialog.marked + step, 0, matchingChoices(dialog).length - 1) }
    : { marked: 0, query: textOf(edit(draftOf(dialog.query), key)) };
  store.setState({ dialog: { ...dialog, ...change } });
}

export async function pick(cockpit: Cockpit): Promise<void> {
  const { dialog } = cockpit.store.getState();
  const choice = dialog?.kind === "picker" ? matchingChoices(dialog)[dialog.marked] : undefined;
  if (!choice) return;
  cockpit.store.setState({ dialog: null });
  await choice.run(cockpit);
}
