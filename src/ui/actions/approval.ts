import type { Params } from "../../protocol/commands.ts";
import type { Approval } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { keyOf } from "../input/key-names.ts";
import { clamp, inside, scrollTop } from "../layout.ts";
import { sceneOf } from "../scene.ts";
import type { Cockpit, CockpitState, Reading } from "../store.ts";
import { openForm } from "./forms.ts";
import { acknowledge, hint } from "./report.ts";
import { composeMessage } from "./task.ts";

/** A key that comes sooner than this after a request was meant for something else. */
export const READING_TIME_MS = 400;

/** A key that is held down repeats after 250 to 660 ms. */
export const REPEAT_DELAY_MS = 750;

type Answer = Params<"approval.answer">["answer"];

export function updateReading({ store }: Cockpit, approval: string, change: Partial<Reading>): void {
  const { reading } = store.getState();
  if (reading?.approval === approval) store.setState({ reading: { ...reading, ...change } });
}

export async function answerByKey(cockpit: Cockpit, answer: Answer): Promise<void> {
  const request = seenRequest(cockpit);
  if (request)
    await send(cockpit, request, answer === "always" && request.always.length === 0 ? "once" : answer);
}

export function composeDenial(cockpit: Cockpit): void {
  const request = seenRequest(cockpit);
  if (!request) return;
  openForm(cockpit, {
    id: request.id,
    title: `Deny ${request.alias}: ${headline(request.subject, 200)}`,
    task: request.task,
    fields: () => [
      {
        name: "reason",
        label: "Reason",
        initial: "",
        placeholder: "What should the agent do instead?",
        kind: "words",
      },
    ],
    submit: ({ reason = "" }) => send(cockpit, request, "deny", reason.trim() || undefined),
  });
}

export function composeAnswer(cockpit: Cockpit): void {
  const request = seenRequest(cockpit);
  const task = cockpit.store.getState().engine.tasks[request?.task ?? ""];
  if (request && task) composeMessage(cockpit, task, `${task.alias} asks: ${headline(request.subject, 200)}`);
}

/** The request on screen, if the person has had time to see it. */
export function seenRequest(cockpit: Cockpit): Approval | null {
  const state = cockpit.store.getState();
  const request = sceneOf(state)?.approval?.request;
  if (request && cockpit.host.now() >= (state.reading?.since ?? Infinity) + READING_TIME_MS) return request;
  hint(cockpit, "This request has only just appeared: press again.");
  return null;
}

export function hasHadTime(cockpit: Cockpit): boolean {
  return seenRequest(cockpit) !== null;
}

export function hasReadAll(cockpit: Cockpit): boolean {
  const state = cockpit.store.getState();
  if (!hasHadTime(cockpit)) return false;
  if (!state.reading?.seenEnd) hint(cockpit, `Read to the end first: ${keyOf(state, "inbox.more")} scrolls.`);
  return state.reading?.seenEnd === true;
}

async function send(cockpit: Cockpit, request: Approval, answer: Answer, reason?: string): Promise<void> {
  const outcome = await cockpit.client.request("approval.answer", {
    approval: request.alias,
    answer,
    reason,
  });
  const words = { once: "allowed once", always: "always allowed", deny: "denied" };
  acknowledge(cockpit, outcome, `${request.alias} ${words[answer]}.`);
}

export function requestOverflows(state: CockpitState): boolean {
  const dock = sceneOf(state)?.approval;
  return !!dock && dock.rows.length > inside(dock.rect).height;
}

/** Moves by a page at most, so that no row goes by unseen. */
export function scrollRequest(cockpit: Cockpit, rows: number): void {
  const state = cockpit.store.getState();
  const dock = sceneOf(state)?.approval;
  if (!dock || !state.reading) return;
  const { height } = inside(dock.rect);
  const from = scrollTop(state.reading.top, dock.rows.length, height);
  const page = Math.max(1, height - 1);
  const top = scrollTop(from + clamp(rows, -page, page), dock.rows.length, height);
  updateReading(cockpit, dock.request.id, { top });
}
