import { draftIn } from "../content/form.ts";
import type { Form } from "../dialogs.ts";
import { textOf } from "../input/draft.ts";
import { withLatest } from "../input/history.ts";
import type { Cockpit, CockpitState } from "../store.ts";

const NO_FILES: string[] = [];

type Wish = Pick<Form, "id" | "title" | "fields" | "submit"> & {
  /** The task whose files `@` completes; by default, the checkout's. */
  task?: string;
};

export function openForm(cockpit: Cockpit, { task, ...wish }: Wish): void {
  const { store, client } = cockpit;
  const form: Form = {
    ...wish,
    kind: "form",
    focus: 0,
    sending: false,
    files: NO_FILES,
    suggestion: 0,
  };
  store.setState({ dialog: form });
  if (!form.fields(store.getState()).some(({ kind }) => kind === "words")) return;
  client.request("project.files", { task }).then(
    (files) => formInUse(store.getState())?.id === form.id && updateForm(cockpit, { files }),
    // Without them, a name is typed in full.
    () => undefined,
  );
  client.request("commands.list", { task }).then(
    ({ commands }) => formInUse(store.getState())?.id === form.id && updateForm(cockpit, { commands }),
    () => undefined,
  );
}

/** The form that takes keys. One that is being sent takes none. */
export function formInUse({ dialog }: CockpitState): Form | null {
  return dialog?.kind === "form" && !dialog.sending ? dialog : null;
}

export function updateForm({ store }: Cockpit, change: Partial<Form>): void {
  const form = formInUse(store.getState());
  if (form) store.setState({ dialog: { ...form, ...change } });
}

export function moveFocus(cockpit: Cockpit, step: number): void {
  const state = cockpit.store.getState();
  const form = formInUse(state);
  const count = form?.fields(state).length ?? 1;
  updateForm(cockpit, { focus: ((form?.focus ?? 0) + step + count) % count });
}

/** The form closes, and its drafts go, only once the engine has taken them. */
export async function submitForm({ store }: Cockpit): Promise<void> {
  const state = store.getState();
  const form = formInUse(state);
  if (!form) return;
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
  const words = entered
    .filter(({ kind, value }) => kind === "words" && value.trim())
    .map(({ value }) => value);
  store.setState(({ drafts, history, sent }) => ({
    sent: sent + 1,
    // The person may have opened the form again during a slow send, and written on.
    drafts: Object.fromEntries(Object.entries(drafts).filter(([, kept]) => kept !== state.drafts[form.id])),
    history: withLatest(history, words),
  }));
}
