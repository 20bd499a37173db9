import type { Params } from "../../protocol/commands.ts";
import type { SavedRule } from "../../protocol/commands/customization.ts";
import { NO_SAVED_RULES } from "../../protocol/present/reports.ts";
import type { Approval, Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { editPlan } from "../desktop/editor.ts";
import { sceneOf } from "../render/scene.ts";
import { messageField } from "../state/dialogs.ts";
import { keyOf, READING_TIME_MS } from "../state/keymap.ts";
import type { ApprovalFocus, Cockpit, CockpitState } from "../state/store.ts";
import { clamp, inside, scrollTop } from "../terminal/layout.ts";
import { escapeNonAscii } from "../text/lines.ts";
import { setApprovalMode } from "./approval-mode.ts";
import { openMessageForm } from "./chat.ts";
import { confirm, openForm } from "./dialogs.ts";
import { offerCommit } from "./environment.ts";
import { acknowledge, hint, type Item, showItems, showWhenReady } from "./feedback.ts";

type Answer = Params<"approval.answer">["answer"];

export function updateApprovalFocus({ store }: Cockpit, id: string, change: Partial<ApprovalFocus>): void {
  const { approvalFocus } = store.getState();
  if (approvalFocus?.approval === id) store.setState({ approvalFocus: { ...approvalFocus, ...change } });
}

export async function answerByKey(cockpit: Cockpit, answer: Answer): Promise<void> {
  const request = seenRequest(cockpit);
  if (!request) return;
  const strictTask = answer === "always" && askingForEdits(cockpit.store.getState(), request);
  await sendAnswer(cockpit, request, answer === "always" && request.always.length === 0 ? "once" : answer);
  if (strictTask) await setApprovalMode(cockpit, strictTask, "accept-edits");
}

/** The task of a request that accepting edits from now on would spare the person. */
export function askingForEdits({ engine }: CockpitState, { kind, task }: Approval): Task | undefined {
  return kind === "edit" && engine.tasks[task]?.binding.policy.mode === "strict"
    ? engine.tasks[task]
    : undefined;
}

/** `option` counts from 1. */
export async function pickOption(cockpit: Cockpit, option: number): Promise<void> {
  const { alias: approval, options = [] } = seenRequest(cockpit) ?? {};
  if (approval === undefined) return;
  if (option > options.length) return hint(cockpit, `The options go from 1 to ${options.length}.`);
  const outcome = await cockpit.client.request("approval.answer", { approval, answer: "once", option });
  acknowledge(cockpit, outcome, `${approval} answered: ${options[option - 1] ?? ""}`);
}

export function openDenialForm(cockpit: Cockpit): void {
  const request = seenRequest(cockpit);
  if (!request) return;
  openForm(cockpit, {
    id: request.id,
    title: `Deny ${request.alias}: ${headline(request.subject, 200)}`,
    task: request.task,
    fields: [messageField("reason", "Reason", "What should the agent do instead?", false)],
    submit: ({ reason = "" }) => sendAnswer(cockpit, request, "deny", reason.trim() || undefined),
  });
}

export function openAnswerForm(cockpit: Cockpit): void {
  const request = seenRequest(cockpit);
  const task = cockpit.store.getState().engine.tasks[request?.task ?? ""];
  if (request && task)
    openMessageForm(cockpit, task, `${task.alias} asks: ${headline(request.subject, 200)}`);
}

export function hasSeenRequest(cockpit: Cockpit): boolean {
  return seenRequest(cockpit) !== null;
}

export function hasReadAll(cockpit: Cockpit): boolean {
  const state = cockpit.store.getState();
  if (!hasSeenRequest(cockpit)) return false;
  if (!state.approvalFocus?.seenEnd)
    hint(cockpit, `Read to the end first: ${keyOf(state, "inbox.more")} scrolls.`);
  return state.approvalFocus?.seenEnd === true;
}

/** Scrolls by a page at most, so that no row is skipped. */
export function scrollRequest(cockpit: Cockpit, rows: number): void {
  const state = cockpit.store.getState();
  const dock = sceneOf(state)?.approval;
  if (!dock || !state.approvalFocus) return;
  const { height } = inside(dock.rect);
  const from = scrollTop(state.approvalFocus.top, dock.rows.length, height);
  const page = Math.max(1, height - 1);
  const top = scrollTop(from + clamp(rows, -page, page), dock.rows.length, height);
  updateApprovalFocus(cockpit, dock.request.id, { top });
}

export async function changePlan(cockpit: Cockpit): Promise<void> {
  const task = cockpit.store.getState().engine.tasks[seenRequest(cockpit)?.task ?? ""];
  if (!task) return;
  const outcome = await cockpit.host.releaseTerminal(() => editPlan(cockpit.client, task.alias));
  acknowledge(cockpit, outcome, "Trying your plan…");
}

export async function showSavedRules(cockpit: Cockpit): Promise<void> {
  await showWhenReady(cockpit, cockpit.client.request("policy.list", {}), (saved) => {
    const items = saved.map((one) => ruleItem(cockpit, one));
    showItems(cockpit, "Saved rules and hosts", items.length > 0 ? items : [{ lines: [NO_SAVED_RULES] }]);
  });
}

/** The approval on screen, if the person has had time to see it. */
function seenRequest(cockpit: Cockpit): Approval | null {
  const state = cockpit.store.getState();
  const request = sceneOf(state)?.approval?.request;
  if (request && cockpit.host.now() >= (state.approvalFocus?.since ?? Infinity) + READING_TIME_MS)
    return request;
  hint(cockpit, "This request has only just appeared: press again.");
  return null;
}

async function sendAnswer(
  cockpit: Cockpit,
  { alias, environment }: Approval,
  answer: Answer,
  reason?: string,
): Promise<void> {
  const outcome = await cockpit.client.request("approval.answer", { approval: alias, answer, reason });
  const words = { once: "allowed once", always: "always allowed", deny: "denied" };
  const accepted = answer === "deny" ? undefined : environment;
  acknowledge(cockpit, outcome, `${alias} ${accepted ? "accepted" : words[answer]}.`);
  if (accepted?.forProject && cockpit.store.getState().dialog === null)
    offerCommit(cockpit, accepted.commands, outcome.task.uid);
}

function ruleItem(cockpit: Cockpit, saved: SavedRule): Item {
  const rule = cockpit.store.getState().displayOptions.ascii ? escapeNonAscii(saved.rule) : saved.rule;
  const run = (): void =>
    confirm(cockpit, {
      title: "Forget this rule?",
      text: `${rule}\nThe tasks of ${saved.project} ask again, running ones too.`,
      async proceed() {
        const outcome = await cockpit.client.request("policy.forget", saved);
        acknowledge(cockpit, outcome, `Forgot "${rule}".`);
        if (cockpit.store.getState().pager) await showSavedRules(cockpit);
      },
    });
  return { lines: [`${rule}  (${saved.project})`], action: { label: "forget", run } };
}
