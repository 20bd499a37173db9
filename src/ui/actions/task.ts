import { Failure } from "../../protocol/failure.ts";
import { forwardedInWords, NO_BROWSER } from "../../protocol/forwarding.ts";
import { type Task, approvalsOf } from "../../protocol/state.ts";
import { attachShell } from "../attach.ts";
import { openInBrowser } from "../desktop/browser.ts";
import type { Cockpit } from "../store.ts";
import { confirm } from "./confirm.ts";
import { enclosuresOf } from "./enclosures.ts";
import { openForm } from "./forms.ts";
import { acknowledge, hint, tell } from "./report.ts";

const STEERED = {
  "task.interrupt": "Interrupted",
  "task.pause": "Pausing",
  "task.resume": "Resumed",
  "task.cancel": "Cancelled",
  "task.compact": "Compacting",
  "task.finish": "Finishing",
};

export function steer(command: keyof typeof STEERED): (cockpit: Cockpit, task: Task) => Promise<void> {
  return async (cockpit, task) => {
    const outcome = await cockpit.client.request(command, { task: task.id });
    acknowledge(cockpit, outcome, `${STEERED[command]} ${task.alias}.`);
  };
}

/** `typed` is the person's own part of a message that also quotes. */
export async function say(cockpit: Cockpit, task: Task, text: string, typed = text): Promise<void> {
  const outcome = await cockpit.client.request("task.say", {
    task: task.id,
    text,
    ...enclosuresOf(cockpit, typed),
  });
  acknowledge(cockpit, outcome, `Sent to ${task.alias}.`);
}

export function composeMessage(
  cockpit: Cockpit,
  task: Task,
  title = `Message to ${task.alias} ${task.title}`,
): void {
  const hasPlan = approvalsOf(cockpit.store.getState().engine, task).some(({ kind }) => kind === "plan");
  openForm(cockpit, {
    id: task.id,
    title,
    task: task.id,
    fields: () => [
      {
        name: "text",
        label: "Say",
        initial: "",
        placeholder: hasPlan
          ? "What to change: this sends its plan back"
          : "An instruction, or an answer; @ names a file",
        kind: "words",
        takesImages: true,
      },
    ],
    submit: ({ text = "" }) => say(cockpit, task, text),
  });
}

export function composeForward(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} port`,
    title: `Open a port of ${task.alias} on this machine`,
    fields: () => [
      { name: "port", label: "Port", initial: "", placeholder: "The port inside, such as 3000" },
    ],
    async submit({ port = "" }) {
      if (!/^\d+$/.test(port.trim()))
        throw new Failure("usage", `"${port}" is not a port. Give a number such as 3000.`);
      const opened = await cockpit.client.request("task.forward", { task: task.id, port: Number(port) });
      tell(cockpit, "notice", forwardedInWords(opened));
    },
  });
}

export async function openDevServer(cockpit: Cockpit, task: Task): Promise<void> {
  const opened = await cockpit.client.request("task.forward", { task: task.id });
  const shown = await openInBrowser(opened.url, process.env);
  if (shown && opened.others.length === 0) hint(cockpit, `Opened ${opened.url}`);
  else tell(cockpit, "notice", `${forwardedInWords(opened)}${shown ? "" : `\n${NO_BROWSER}`}`);
}

export function confirmCancel(cockpit: Cockpit, task: Task): void {
  confirm(cockpit, {
    title: `Cancel ${task.alias} ${task.title}?`,
    text: "The agent stops. Its work is kept, and a message reopens the task.",
    proceed: () => steer("task.cancel")(cockpit, task),
  });
}

export async function takeShell(cockpit: Cockpit, task: Task): Promise<void> {
  const reason = await cockpit.host.lend(() => attachShell(cockpit.client, task.alias));
  if (reason === null) hint(cockpit, `${task.alias} has its shell back.`);
  else tell(cockpit, "notice", `The shell of ${task.alias} closed. ${reason}`);
}
