import { createStore } from "zustand/vanilla";
import type { Client } from "../../protocol/client.ts";
import { rootOf } from "../../protocol/plan.ts";
import type { Approval, State } from "../../protocol/state.ts";
import type { PaneFrame } from "../../protocol/wire.ts";

// The page's state. Drafts are in `sessionStorage`, so they outlive a change of screen and a reload.

const TOAST_MS = { notice: 4000, error: 10_000 };
export const NO_CONNECTION = "There is no connection, so nothing was sent.";
const ANSWER_KEY = /^answer\.([^.]+)\.(.+)$/;

interface PageState {
  /** Null until the first snapshot. While the page is offline, the last that it knew. */
  engine: State | null;
  /** Null while offline. */
  client: Client | null;
  /** Why the engine refuses this device. */
  refusal: string | null;
  /** Of the one task whose terminal is on screen. */
  frame: PaneFrame | null;
  toast: { text: string; kind: keyof typeof TOAST_MS } | null;
}

/** Every change draws the whole page, so a component may read `getState()` as it renders. */
export const store = createStore<PageState>(() => ({
  engine: null,
  client: null,
  refusal: null,
  frame: null,
  toast: null,
}));

/** The keys of the drafts that are on their way to the engine. */
const sending = new Set<string>();

export function showToast(text: string, kind: keyof typeof TOAST_MS = "notice"): void {
  const toast = { text, kind };
  store.setState({ toast });
  setTimeout(
    () => store.getState().toast === toast && store.setState({ toast: null }),
    TOAST_MS[kind] + 20 * text.length,
  );
}

/** An error is about what was last tried, so it goes when the person moves on. With `text`, only that one goes. */
export function clearError(text?: string): void {
  const { toast } = store.getState();
  if (toast?.kind === "error" && toast.text === (text ?? toast.text)) store.setState({ toast: null });
}

export function messageKey(alias: string): string {
  return `message.${alias}`;
}

/** It names the root task, since a subtask may be over by the time that the draft is moved. */
export function answerKey(engine: State, { id, task }: Approval): string {
  const asker = engine.tasks[task];
  return `answer.${id}.${asker ? rootOf(engine, asker).alias : ""}`;
}

export function draftOf(key: string): string {
  return sessionStorage.getItem(key) ?? "";
}

export function setDraft(key: string, text: string): void {
  if (text === "") sessionStorage.removeItem(key);
  else sessionStorage.setItem(key, text);
  store.setState({});
}

/** Clears the draft once the engine has taken it, but not what was typed after it meanwhile. */
export async function sendDraft<Result>(
  key: string,
  send: (text: string) => Promise<Result>,
): Promise<Result> {
  const text = draftOf(key);
  sending.add(key);
  try {
    const result = await send(text);
    if (draftOf(key).startsWith(text)) setDraft(key, draftOf(key).slice(text.length).trimStart());
    return result;
  } finally {
    sending.delete(key);
    // Its approval may have gone meanwhile, which the next render looks for.
    store.setState({});
  }
}

/** Moves the draft of each approval that has gone to its task's message box. */
export function moveOrphanedAnswers({ approvals }: State): void {
  for (const key of Object.keys(sessionStorage)) {
    const [, id = "", alias] = ANSWER_KEY.exec(key) ?? [];
    if (alias === undefined || id in approvals || sending.has(key)) continue;
    const text = draftOf(key).trim();
    setDraft(key, "");
    if (text === "") continue;
    setDraft(messageKey(alias), [draftOf(messageKey(alias)), text].filter(Boolean).join("\n"));
    showToast(`That request no longer waits. What you typed beside it is in the message box of ${alias}.`);
  }
}
