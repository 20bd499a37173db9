import { amountOf, budgetInWords, limitsOf } from "../../protocol/budget.ts";
import { UsageError } from "../../protocol/failure.ts";
import { rootOf } from "../../protocol/plan.ts";
import { actionsOf, raisedBudget } from "../../protocol/present/actions.ts";
import { forwardLine, NO_BROWSER } from "../../protocol/present/reports.ts";
import type { Task } from "../../protocol/state.ts";
import { refreshProject } from "../connection/engine.ts";
import { openInBrowser } from "../desktop/desktop.ts";
import { messageField } from "../state/dialogs.ts";
import { keyOf } from "../state/keymap.ts";
import type { Cockpit } from "../state/store.ts";
import type { Key } from "../terminal/keys.ts";
import { attachmentsOf } from "./composer.ts";
import { confirm, openForm } from "./dialogs.ts";
import { acknowledge, hint, showToast } from "./feedback.ts";

// Controlling a task: messages, pausing, its mode, ports, shell and budgets.

const COMMAND_HINTS = {
  "task.interrupt": "Interrupted",
  "task.pause": "Pausing",
  "task.resume": "Resumed",
  "task.cancel": "Cancelled",
  "task.compact": "Compacting",
  "task.finish": "Finishing",
};

const BUDGET_FIELDS = [
  { name: "task usd", scope: "task", unit: "usd", label: "Dollars" },
  { name: "task tokens", scope: "task", unit: "tokens", label: "Tokens" },
  { name: "task turns", scope: "task", unit: "turns", label: "Turns" },
  { name: "task minutes", scope: "task", unit: "minutes", label: "Minutes" },
  { name: "day usd", scope: "day", unit: "usd", label: "Dollars a day" },
] as const;

export const MODE_OPTIONS = [
  { value: "pairing", meaning: "You take turns. Commit and check wait until you finish." },
  { value: "hands-off", meaning: "The agent goes on alone, to a checked commit." },
];

export function taskCommand(
  command: keyof typeof COMMAND_HINTS,
): (cockpit: Cockpit, task: Task) => Promise<void> {
  return async (cockpit, task) => {
    const outcome = await cockpit.client.request(command, { task: task.id });
    acknowledge(cockpit, outcome, `${COMMAND_HINTS[command]} ${task.alias}.`);
  };
}

/** `typed` is the part of `text` that the person wrote, where the rest is a quotation. */
export async function sendMessage(cockpit: Cockpit, task: Task, text: string, typed = text): Promise<void> {
  const attachments = attachmentsOf(cockpit, typed);
  const outcome = await cockpit.client.request("task.say", { task: task.id, text, ...attachments });
  acknowledge(cockpit, outcome, `Sent to ${task.alias}.`);
}

export function openForwardForm(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} port`,
    title: `Open a port of ${task.alias} on this machine`,
    fields: [{ name: "port", label: "Port", placeholder: "The port inside, such as 3000" }],
    async submit({ port = "" }) {
      if (!/^\d+$/.test(port.trim()))
        throw new UsageError(`"${port}" is not a port. Give a number such as 3000.`);
      const opened = await cockpit.client.request("task.forward", { task: task.id, port: Number(port) });
      showToast(cockpit, "notice", forwardLine(opened));
    },
  });
}

export async function openDevServer(cockpit: Cockpit, task: Task): Promise<void> {
  const opened = await cockpit.client.request("task.forward", { task: task.id });
  const shown = await openInBrowser(opened.url, process.env);
  if (shown && opened.others.length === 0) hint(cockpit, `Opened ${opened.url}`);
  else showToast(cockpit, "notice", `${forwardLine(opened)}${shown ? "" : `\n${NO_BROWSER}`}`);
}

export function confirmCancel(cockpit: Cockpit, task: Task): void {
  confirm(cockpit, {
    title: `Cancel ${task.alias} ${task.title}?`,
    text: "The agent stops. Its work is kept, and a message reopens the task.",
    proceed: () => taskCommand("task.cancel")(cockpit, task),
  });
}

export async function switchMode(cockpit: Cockpit, task: Task): Promise<void> {
  const { answers, switchesTo: mode } = actionsOf(task);
  if (answers) return openActForm(cockpit, task);
  if (mode) await setMode(cockpit, task, mode);
}

export async function setMode(cockpit: Cockpit, task: Task, mode: "pairing" | "hands-off"): Promise<void> {
  const outcome = await cockpit.client.request("task.switch", { task: task.id, mode });
  acknowledge(cockpit, outcome, `${task.alias} is now ${mode}.`);
}

export function openBudgetForm(cockpit: Cockpit, selected: Task): void {
  const root = rootOf(cockpit.store.getState().engine, selected);
  const { id, alias, state, spent, binding } = root;
  const current = { task: limitsOf(root), day: binding.budgets.day };
  const explicit = { task: { ...binding.budgets.task, ...root.budget }, day: current.day };
  const fields = BUDGET_FIELDS.filter(({ unit }) => unit !== "tokens" || spent.tokens > 0).map((field) => {
    const limit = current[field.scope][field.unit];
    if (limit === undefined || limit === explicit[field.scope][field.unit])
      return { ...field, initial: String(limit ?? ""), placeholder: "No limit" };
    // A default is not filled in, since what the person types would be added to its digits.
    return { ...field, initial: "", placeholder: `${amountOf(field.unit, limit)} by default; none lifts it` };
  });
  openForm(cockpit, {
    id: `${id} budget`,
    title: `Budgets of ${alias}, and of all tasks for a day`,
    fields,
    async submit(typed) {
      const changes = fields
        .filter(({ name, initial }) => typed[name]?.trim() !== initial)
        .map(({ name, scope, unit }) => ({
          scope,
          change: { [unit]: typed[name]?.trim() === "none" ? null : parseAmount(typed[name]) },
        }));
      for (const { scope, change } of changes) {
        if (scope === "task") await cockpit.client.request("budget.task", { task: id, change });
        else await cockpit.client.request("budget.day", { change });
      }
      void refreshProject(cockpit);
      const resume = keyOf(cockpit.store.getState(), "task.resume");
      hint(cockpit, state === "paused" ? `Budgets set. ${resume} resumes ${alias}.` : "Budgets set.");
    },
  });
}

export async function raiseAndResume(cockpit: Cockpit, selected: Task, key: Key): Promise<void> {
  if (key.inBurst) return hint(cockpit, "That came with other keys: press again.");
  const { engine } = cockpit.store.getState();
  const change = raisedBudget(selected, engine);
  if (!change) return;
  const { id: task, alias } = rootOf(engine, selected);
  // The new limit is absolute, so a repeated key cannot raise it twice.
  await cockpit.client.request("budget.task", { task, change });
  const outcome = await cockpit.client.request("task.resume", { task });
  acknowledge(cockpit, outcome, `Resumed ${alias}, with a budget of ${budgetInWords(change)}.`);
}

/** Null means no limit. */
export function parseAmount(text = ""): number | null {
  if (text.trim() === "") return null;
  const amount = Number(text.replace("$", ""));
  if (!(amount > 0 && amount < Infinity))
    throw new UsageError(`"${text}" is not an amount. Give one such as 2.50, or nothing for no limit.`);
  return amount;
}

/** Turns a question into a task that changes code. */
export function openActForm(cockpit: Cockpit, task: Task, initial = "pairing"): void {
  openForm(cockpit, {
    id: `${task.id} act`,
    title: `Have ${task.alias} change code`,
    task: task.id,
    fields: [
      messageField("text", "Goal", "By default, what the answer calls for"),
      { name: "mode", label: "Mode", initial, options: MODE_OPTIONS },
    ],
    async submit({ text = "", mode }) {
      const outcome = await cockpit.client.request("task.act", {
        task: task.id,
        text: text.trim() ? text : undefined,
        pair: mode === "pairing",
        ...attachmentsOf(cockpit, text),
      });
      acknowledge(cockpit, outcome, `${task.alias} can now change code.`);
    },
  });
}
