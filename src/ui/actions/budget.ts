import { Failure } from "../../protocol/failure.ts";
import { rootOf } from "../../protocol/plan.ts";
import type { Task } from "../../protocol/state.ts";
import { refreshProject } from "../connection/link.ts";
import { keyOf } from "../input/key-names.ts";
import type { Cockpit } from "../store.ts";
import { openForm } from "./forms.ts";
import { hint } from "./report.ts";

const LIMITS = [
  { name: "task usd", scope: "task", unit: "usd", label: "Dollars" },
  { name: "task turns", scope: "task", unit: "turns", label: "Turns" },
  { name: "task minutes", scope: "task", unit: "minutes", label: "Minutes" },
  { name: "day usd", scope: "day", unit: "usd", label: "Dollars a day" },
] as const;

export function composeBudget(cockpit: Cockpit, selected: Task): void {
  const { id, alias, state, budget, binding } = rootOf(cockpit.store.getState().engine, selected);
  const current = { task: { ...binding.budgets.task, ...budget }, day: binding.budgets.day };
  const fields = LIMITS.map((limit) => ({
    ...limit,
    initial: String(current[limit.scope][limit.unit] ?? ""),
    placeholder: "No limit",
  }));
  openForm(cockpit, {
    id: `${id} budget`,
    title: `Budgets of ${alias}, and of all tasks for a day`,
    fields: () => fields,
    async submit(typed) {
      const changes = fields
        .filter(({ name, initial }) => typed[name] !== initial)
        .map(({ name, scope, unit }) => ({ scope, change: { [unit]: amountIn(typed[name]) } }));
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

/** Null for no limit. */
export function amountIn(text = ""): number | null {
  if (text.trim() === "") return null;
  const amount = Number(text.replace("$", ""));
  if (!(amount > 0 && amount < Infinity))
    throw new Failure("usage", `"${text}" is not an amount. Give one such as 2.50, or nothing for no limit.`);
  return amount;
}
