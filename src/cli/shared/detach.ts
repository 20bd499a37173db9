// For commands that set a task to work, and follow it unless told not to. What following needs is loaded only once
// the task is on its way.
import type { Client } from "../../protocol/client.ts";
import type { Params } from "../../protocol/commands.ts";
import { isActive } from "../../protocol/state.ts";
import type { TaskView } from "../../protocol/views.ts";
import { EXIT, type JsonOption, print, printNotices, printOutcome, printStderr } from "./output.ts";

export const DETACH_OPTION = { "-d, --detach": "return at once, and do not follow the task" };

export interface DetachOption {
  detach?: boolean;
}

/** Follows a task until it ends, or needs an answer and there is no terminal. */
export async function followAndReport(
  client: Client,
  started: TaskView,
  options: JsonOption & DetachOption,
  after = 0,
): Promise<void> {
  const opening = after === 0 ? `Started ${started.id}.` : `${started.id} is ${started.state}.`;
  if (options.detach) return print(options, started, () => [`${opening} Watch it with \`pitwall\`.`]);
  printStderr(`${opening} Ctrl-C stops following it; the task goes on.`, "dim");
  const { reportWhenEnded } = await import("./follow.ts");
  await reportWhenEnded(client, started, options, after);
}

/** Sends a command, and says what it has done. If that set the task to work, follows it to the end. */
export async function requestAndFollow<Name extends "task.sync" | "pull.open" | "pull.review">(
  client: Client,
  command: Name,
  params: Params<Name> & { task: string },
  options: JsonOption & DetachOption,
): Promise<void> {
  const after = await lastEventOf(client, params.task);
  const outcome = await client.request(command, params);
  if (options.detach || !isActive(outcome.task.state)) return printOutcome(options, outcome, outcome.summary);
  printStderr(outcome.summary);
  printNotices(outcome.notices);
  await followAndReport(client, outcome.task, options, after);
  const { state, reason } = await client.request("task.show", { task: outcome.task.uid });
  // A done task has a reason when its work could not be put where it belongs.
  if (state === "done" && reason !== null) process.exitCode = EXIT.failed;
}

/** The number of a task's latest event, from which to follow what a command starts. */
export async function lastEventOf(client: Client, task: string): Promise<number> {
  return (await client.request("task.log", { task, limit: 1 })).entries.at(-1)?.seq ?? 0;
}
