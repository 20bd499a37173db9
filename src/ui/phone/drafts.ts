import { rootOf } from "../../protocol/plan.ts";
import type { Approval, State } from "../../protocol/state.ts";
import { h } from "./dom.ts";
import { store } from "./store.ts";

// What the person has entered and not sent. It outlives a change of screen, and a phone's dropping of the page.

const ANSWER_KEY = /^answer\.([^.]+)\.(.+)$/;

const boxes = new Map<string, HTMLTextAreaElement>();
/** The drafts that are on their way to the engine. */
const sending = new Set<string>();

export const messageKey = (alias: string): string => `message.${alias}`;

/** It names the whole task, since a subtask may be over by the time that its words need another place. */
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
  const box = boxes.get(key);
  if (!box || box.value === text) return;
  box.value = text;
  box.dispatchEvent(new Event("input"));
}

export function draftBox(
  key: string,
  properties: Partial<Pick<HTMLTextAreaElement, "rows" | "placeholder" | "ariaLabel">>,
): HTMLTextAreaElement {
  const box = h("textarea", { ...properties, value: draftOf(key) });
  box.addEventListener("input", () => setDraft(key, box.value));
  boxes.set(key, box);
  return box;
}

/** Clears the draft once the engine has taken it, but not what was typed behind it meanwhile. */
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
    // Its request may have gone meanwhile, which the next drawing looks for.
    store.setState({});
  }
}

/** Moves the words beside a request that has gone to its task's message box, and returns those tasks' aliases. */
export function rescueAnswers({ approvals }: State): string[] {
  return Object.keys(sessionStorage).flatMap((key) => {
    const [, id = "", alias] = ANSWER_KEY.exec(key) ?? [];
    if (alias === undefined || id in approvals || sending.has(key)) return [];
    const words = draftOf(key).trim();
    setDraft(key, "");
    boxes.delete(key);
    if (words === "") return [];
    setDraft(messageKey(alias), [draftOf(messageKey(alias)), words].filter(Boolean).join("\n"));
    return alias;
  });
}
