import { amountOf, budgetInWords, limitsOf, raised } from "../../protocol/budget.ts";
import { Failure } from "../../protocol/failure.ts";
import { childrenOf, rootOf } from "../../protocol/plan.ts";
import type { State, Task } from "../../protocol/state.ts";
import type { Budget } from "../../protocol/values.ts";
import { refreshProject } from "../connection/link.ts";
import { keyOf } from "../input/key-names.ts";
import type { Key } from "../input/keys.ts";
import type { Cockpit } from "../store.ts";
import { openForm } from "./forms.ts";
import { acknowledge, hint } from "./report.ts";

const LIMITS = [
  { name: "task usd", scope: "task", unit: "usd", label: "Dollars" },
  { name: "task tokens", scope: "task", unit: "tokens", label: "Tokens" },
  { name: "task turns", scope: "task", unit: "turns", label: "Turns" },
  { name: "task minutes", scope: "task", unit: "minutes", label: "Minutes" },
  { name: "day usd", scope: "day", unit: "usd", label: "Dollars a day" },
] as const;

export function composeBudget(cockpit: Cockpit, selected: Task): void {
  const root = rootOf(cockpit.store.getState().engine, selected);
  const { id, alias, state, spent, binding } = root;
  const current = { task: limitsOf(root), day: binding.budgets.day };
  const set = { task: { ...binding.budgets.task, ...root.budget }, day: current.day };
  const fields = LIMITS.filter(({ unit }) => unit !== "tokens" || spent.tokens > 0).map((field) => {
    const limit = current[field.scope][field.unit];
    // A default is not filled in, since what the person types would be added to its digits.
    if (limit !== undefined && limit !== set[field.scope][field.unit])
      return {
        ...field,
        initial: "",
        placeholder: `${amountOf(field.unit, limit)} by default; none lifts it`,
      };
    return { ...field, initial: String(limit ?? ""), placeholder: "No limit" };
  });
  openForm(cockpit, {
    id: `${id} budget`,
    title: `Budgets of ${alias}, and of all tasks for a day`,
    fields: () => fields,
    async submit(typed) {
      const changes = fields
        .filter(({ name, initial }) => typed[name]?.trim() !== initial)
        .map(({ name, scope, unit }) => ({
          scope,
          change: { [unit]: typed[name]?.trim() === "none" ? null : amountIn(typed[name]) },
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

/** The higher limits that would let a task go on. Null unless it, or a subtask of it, is paused with its budget used up. */
export function raiseFor(task: Task, engine: State): Budget | null {
  if (![task, ...childrenOf(engine, task)].some(({ state }) => state === "paused")) return null;
  const root = rootOf(engine, task);
  const higher = raised(limitsOf(root), root.spent);
  return Object.keys(higher).length > 0 ? higher : null;
}

export async function raiseAndResume(cockpit: Cockpit, selected: Task, key: Key): Promise<void> {
  if (key.inBurst) return hint(cockpit, "That came with other keys: press again.");
  const { engine } = cockpit.store.getState();
  const change = raiseFor(selected, engine);
  if (!change) return;
  const { id: task, alias } = rootOf(engine, selected);
  // The change names the new limit, so a key that repeats cannot add to it.
  await cockpit.client.request("budget.task", { task, change });
  const outcome = await cockpit.client.request("task.resume", { task });
  acknowledge(cockpit, outcome, `Resumed ${alias}, with a budget of ${budgetInWords(change)}.`);
}

/** Null for no limit. */
export function amountIn(text = ""): number | null {
  if (text.trim() === "") return null;
  const amount = Number(text.replace("$", ""));
  if (!(amount > 0 && amount < Infinity))
    throw new Failure("usage", `"${text}" is not an amount. Give one such as 2.50, or nothing for no limit.`);
  return amount;
}
