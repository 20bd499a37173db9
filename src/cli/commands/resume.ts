import type { Client } from "../../protocol/client.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import type { TaskView } from "../../protocol/views.ts";
import { parseAmount } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { taskTable } from "../shared/describe.ts";
import { EXIT, type JsonOption, print, printOutcome, printStderr } from "../shared/output.ts";

export const resume = defineCommand<{ all?: boolean; check?: string; budget?: number }>({
  description: "carry a stopped task on, with this shell's key",
  examples: ["pitwall resume t3 --budget 10", "pitwall resume --all"],
  arguments: { "[task]": "a task's id, or words of its title" },
  options: {
    "--all": { description: "every paused task, in every project", conflicts: ["check", "budget"] },
    "--check <command>": "replace the task's check",
    "--budget <usd>": { description: "set the task's limit in dollars", parse: parseAmount },
  },
  run({ all = false, check, budget, json }, task: string | undefined) {
    if (all === (task !== undefined)) throw new UsageError("Name one task, or give --all.");
    return withEngine(async (client) => {
      if (task === undefined) return resumeAll(client, { json });
      if (budget !== undefined) await client.request("budget.task", { task, change: { usd: budget } });
      printOutcome({ json }, await client.request("task.resume", { task, check }));
    });
  },
});

/** One that cannot go on, say because its repository has moved, does not hold the others up. */
async function resumeAll(client: Client, options: JsonOption): Promise<void> {
  const resumed: TaskView[] = [];
  for (const { id, state, subtasks } of await client.request("task.list", { allProjects: true })) {
    if (state !== "paused" && !subtasks.some((subtask) => subtask.state === "paused")) continue;
    try {
      resumed.push((await client.request("task.resume", { task: id })).task);
    } catch (error) {
      printStderr(`${id}: ${messageOf(error)}`, "red");
      process.exitCode = EXIT.failed;
    }
  }
  print(options, resumed, () => (resumed.length > 0 ? taskTable(resumed) : ["No task was resumed."]));
}
