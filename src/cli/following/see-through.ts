import type { Client } from "../../protocol/client.ts";
import type { Params } from "../../protocol/commands.ts";
import { isActive } from "../../protocol/state.ts";
import { EXIT, type JsonOption, printOutcome, tell, tellNotices } from "../output.ts";
import { accompany, type DetachOption, lastEventOf } from "./accompany.ts";

/** Sends a command, and says what it has done. If that set the task to work, follows it to the end. */
export async function seeThrough<Name extends "task.sync" | "pull.open" | "pull.review">(
  client: Client,
  command: Name,
  params: Params<Name> & { task: string },
  options: JsonOption & DetachOption,
): Promise<void> {
  const after = await lastEventOf(client, params.task);
  const outcome = await client.request(command, params);
  if (options.detach || !isActive(outcome.task.state)) return printOutcome(options, outcome, outcome.summary);
  tell(outcome.summary);
  tellNotices(outcome.notices);
  await accompany(client, outcome.task, options, after);
  const { state, reason } = await client.request("task.show", { task: outcome.task.uid });
  // A done task has a reason when its work could not be put where it belongs.
  if (state === "done" && reason !== null) process.exitCode = EXIT.failed;
}
