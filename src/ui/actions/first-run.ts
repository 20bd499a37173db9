import { Failure } from "../../protocol/failure.ts";
import { refreshProject } from "../connection/link.ts";
import { nextStep } from "../content/first-run.ts";
import type { Cockpit } from "../store.ts";
import { amountIn } from "./budget.ts";
import { openForm } from "./forms.ts";
import { composeTask } from "./new-task.ts";
import { hint } from "./report.ts";

export async function examine(cockpit: Cockpit): Promise<void> {
  const [findings] = await Promise.all([cockpit.host.setUp.examine(), refreshProject(cockpit)]);
  cockpit.store.setState(({ firstRun }) => ({ firstRun: { ...firstRun, findings } }));
}

export async function takeNextStep(cockpit: Cockpit): Promise<void> {
  const step = nextStep(cockpit.store.getState());
  if (step === "key") return composeKey(cockpit);
  if (step === "check") return composeCheck(cockpit);
  if (step === "task") return composeTask(cockpit);
  await examine(cockpit);
  if (nextStep(cockpit.store.getState()) === "sandbox") hint(cockpit, "There is still no sandbox.");
}

export function composeKey(cockpit: Cockpit): void {
  const { setUp } = cockpit.host;
  openForm(cockpit, {
    id: "key",
    title: "An Anthropic API key, billed by the token (a subscription does not work)",
    fields: () => [
      {
        name: "key",
        label: "Key",
        initial: "",
        placeholder: "Paste it: it holds until you quit, and is never stored",
        kind: "secret",
      },
      {
        name: "command",
        label: "Or a command",
        initial: "",
        placeholder: "That prints it, such as: pass show anthropic. It is saved",
      },
    ],
    async submit({ key = "", command = "" }) {
      if (command.trim()) await setUp.saveKeyCommand(command.trim());
      else if (key.trim()) await setUp.useKey(cockpit.client, key.trim());
      else
        throw new Failure(
          "usage",
          "Give a key or a command. To look around without one, quit and run `pitwall demo`.",
        );
      await examine(cockpit);
    },
  });
}

function composeCheck(cockpit: Cockpit): void {
  const { project } = cockpit.store.getState();
  if (!project) return;
  const shown = { check: project.check ?? "", day: String(project.budgets.day.usd ?? "") };
  openForm(cockpit, {
    id: "check",
    title: "What passes when work is done? A change is saved in agent.config.json",
    fields: () => [
      { name: "check", label: "Check", initial: shown.check, placeholder: "A command such as: make test" },
      { name: "day", label: "Dollars a day", initial: shown.day, placeholder: "No limit" },
    ],
    async submit({ check = "", day }) {
      if (day !== shown.day) await cockpit.client.request("budget.day", { change: { usd: amountIn(day) } });
      if (check !== shown.check) cockpit.host.setUp.saveCheck(project.root, check.trim() || null);
      await refreshProject(cockpit);
      cockpit.store.setState(({ firstRun }) => ({ firstRun: { ...firstRun, checkChosen: true } }));
    },
  });
}
