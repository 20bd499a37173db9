import type { Client } from "../protocol/client.ts";
import type { TaskOutcome } from "../protocol/commands.ts";
import { isActive } from "../protocol/task-states.ts";
import { taskReport } from "./describe.ts";
import { EXIT, exitCodeOf, type JsonOption, print, printOutcome, tell } from "./output.ts";

export const DETACH_OPTION = ["-d, --detach", "return without waiting for the task"] as const;

export type DetachOptions = JsonOption & { detach?: boolean };

/** Says what a command has done. If that set the task to work, waits for it and reports how it ended. */
export async function seeThrough(
  client: Client,
  outcome: TaskOutcome & { summary: string },
  options: DetachOptions,
): Promise<void> {
  if (options.detach || !isActive(outcome.task.state)) return printOutcome(options, outcome, outcome.summary);
  tell(outcome.summary);
  for (const notice of outcome.notices) tell(notice, "yellow");
  tell("Ctrl-C stops waiting; the task goes on.", "dim");
  const task = await client.request("task.wait", { task: outcome.task.uid });
  print(options, task, () => taskReport(task));
  // A done task has a reason when its work could not be put where it belongs.
  process.exitCode = task.state === "done" && task.reason !== null ? EXIT.failed : exitCodeOf(task.state);
}
