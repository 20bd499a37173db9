import type { Task } from "../../protocol/state.ts";
import type { Cockpit } from "../store.ts";
import { enclosuresOf } from "./enclosures.ts";
import { openForm } from "./forms.ts";
import { acknowledge } from "./report.ts";

export const WAYS = [
  { value: "pairing", meaning: "You take turns. Commit and check wait until you finish." },
  { value: "hands-off", meaning: "The agent goes on alone, to a checked commit." },
];

export async function switchMode(cockpit: Cockpit, task: Task): Promise<void> {
  if (task.mode === "question") return composeAction(cockpit, task);
  const mode = task.mode === "pairing" ? "hands-off" : "pairing";
  const outcome = await cockpit.client.request("task.switch", { task: task.id, mode });
  acknowledge(cockpit, outcome, `${task.alias} is now ${mode}.`);
}

function composeAction(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} act`,
    title: `Have ${task.alias} change code`,
    task: task.id,
    fields: () => [
      {
        name: "text",
        label: "Goal",
        initial: "",
        placeholder: "By default, what the answer calls for",
        kind: "words",
        takesImages: true,
      },
      { name: "way", label: "Way", initial: "pairing", options: WAYS },
    ],
    async submit({ text = "", way }) {
      const outcome = await cockpit.client.request("task.act", {
        task: task.id,
        text: text.trim() ? text : undefined,
        pair: way === "pairing",
        ...enclosuresOf(cockpit, text),
      });
      acknowledge(cockpit, outcome, `${task.alias} can now change code.`);
    },
  });
}
