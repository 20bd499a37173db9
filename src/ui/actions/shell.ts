import type { Task } from "../../protocol/state.ts";
import { terminalOf } from "../../protocol/terminal.ts";
import type { Cockpit } from "../state/store.ts";
import { hint, showToast } from "./feedback.ts";

// Leaving the cockpit for a shell in a task's sandbox.

export function takeShell(cockpit: Cockpit, task: Task): Promise<void> {
  const afterwards = terminalOf(task.binding)
    ? `You have left ${task.alias}.`
    : `${task.alias} has its shell back.`;
  return visitShell(cockpit, task, false, afterwards);
}

export function openSecondShell(cockpit: Cockpit, task: Task): Promise<void> {
  return visitShell(cockpit, task, true, `The second shell in ${task.alias} is closed.`);
}

async function visitShell(cockpit: Cockpit, task: Task, second: boolean, afterwards: string): Promise<void> {
  const reason = await cockpit.host.releaseTerminal(async () => {
    // It brings a terminal emulator, which the first frame must not wait for.
    const { attachShell } = await import("../terminal/attach.ts");
    return attachShell(cockpit.client, task, { second, ...cockpit.store.getState().displayOptions });
  });
  if (reason === null) hint(cockpit, afterwards);
  else showToast(cockpit, "notice", `The shell of ${task.alias} closed. ${reason}`);
}
