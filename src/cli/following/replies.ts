import type { Client } from "../../protocol/client.ts";
import { addressesIn } from "../../protocol/attachments.ts";
import type { ApprovalView, TaskOutcome, TaskView } from "../../protocol/views.ts";
import { tell } from "../output.ts";
import { askLine, askMessage } from "../prompt.ts";

// What a person types to a task that they follow. Null when they leave it open, or `signal` ends the asking.

const ANSWERS = new Map(
  Object.entries({ y: "once", yes: "once", a: "always", always: "always", n: "deny", no: "deny" } as const),
);

export async function answerApproval(
  client: Client,
  { id, task, kind }: ApprovalView,
  signal: AbortSignal,
): Promise<TaskOutcome | null> {
  const takesWords = kind === "question" || kind === "plan";
  const words = kind === "plan" ? "what to change" : "your own words";
  const question = takesWords ? `[y]es, [n]o, or ${words}: ` : "Allow it? [y]es, [a]lways, [n]o: ";
  for (;;) {
    const typed = await askLine(question, signal);
    if (typed === null) return null;
    const answer = ANSWERS.get(typed.toLowerCase());
    if (answer) return client.request("approval.answer", { approval: id, answer });
    if (takesWords && typed) return say(client, task, typed);
  }
}

export async function takeTurn(
  client: Client,
  { uid: task }: TaskView,
  signal: AbortSignal,
): Promise<TaskOutcome | null> {
  tell("Your turn. /finish commits and checks, /handoff lets it go on alone, Ctrl-D leaves.", "dim");
  for (;;) {
    const typed = await askMessage("> ", signal);
    if (typed === null) return null;
    if (typed === "/finish") return client.request("task.finish", { task });
    if (typed === "/handoff") return client.request("task.switch", { task, mode: "hands-off" });
    if (typed) return say(client, task, typed);
  }
}

function say(client: Client, task: string, text: string): Promise<TaskOutcome> {
  return client.request("task.say", { task, text, addresses: addressesIn(text) });
}
