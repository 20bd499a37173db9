import { Failure } from "../../protocol/failure.ts";
import type { Task } from "../../protocol/state.ts";
import { attachShell } from "../attach.ts";
import type { Cockpit } from "../store.ts";
import { confirm } from "./confirm.ts";
import { openForm } from "./forms.ts";
import { acknowledge, hint, tell } from "./report.ts";

const STEERED = {
  "task.interrupt": "Interrupted",
  "task.pause": "Pausing",
  "task.resume": "Resumed",
  "task.cancel": "Cancelled",
  "task.compact": "Compacting",
};

export function steer(command: keyof typeof STEERED): (cockpit: Cockpit, task: Task) => Promise<void> {
  return async (cockpit, task) => {
    const outcome = await cockpit.client.request(command, { task: task.id });
    acknowledge(cockpit, outcome, `${STEERED[command]} ${task.alias}.`);
  };
}

export async function say(cockpit: Cockpit, task: Task, text: string): Promise<void> {
  const outcome = await cockpit.client.request("task.say", { task: task.id, text });
  acknowledge(cockpit, outcome, `Sent to ${task.alias}.`);
}

export function composeMessage(
  cockpit: Cockpit,
  task: Task,
  title = `Message to ${task.alias} ${task.title}`,
): void {
  openForm(cockpit, {
    id: task.id,
    title,
    task: task.id,
    fields: () => [
      {
        name: "text",
        label: "Say",
        initial: "",
        placeholder: "An instruction, or an answer; @ names a file",
        kind: "words",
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
      const { url } = await cockpit.client.request("task.forward", { task: task.id, port: Number(port) });
      tell(
        cockpit,
        "notice",
        `${url} is forwarded to port ${port} of ${task.alias}, until its sandbox stops.`,
      );
    },
  });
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
