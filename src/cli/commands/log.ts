import { UsageError } from "../../protocol/failure.ts";
import { isActive } from "../../protocol/state.ts";
import { saveTrajectory } from "../../ui/desktop/trajectory-file.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { entryLines } from "../shared/describe.ts";
import { follow } from "../shared/follow.ts";
import { print, printJson, printNotices, printReport } from "../shared/output.ts";

export const log = defineCommand<{ follow?: boolean; format?: "atif"; output?: string }>({
  description: "show what happened in a task",
  examples: ["pitwall log t3 --follow", "pitwall log t3 --format atif --output t3.json"],
  arguments: TASK_ARGUMENT,
  options: {
    "-f, --follow": "go on until the task is finished or paused",
    "--json": "print every event as JSON, one a line",
    "--format <name>": {
      description: "print a trajectory for viewers and fine-tuning, with secrets masked",
      choices: ["atif"],
      conflicts: ["follow", "json"],
    },
    "-o, --output <file>": "with --format: write to a new file, with images beside it",
  },
  json: false,
  async run(options, task: string) {
    if (options.format) return printTrajectory(task, options.output);
    if (options.output !== undefined)
      throw new UsageError("--output is for a trajectory. Add --format atif.");
    await withEngine((client) =>
      follow(client, task, {
        onEntry: (entry) => (options.json ? printJson(entry, 0) : print({}, entry, () => entryLines(entry))),
        until: ({ state }) => !options.follow || !(isActive(state) || state === "waiting"),
      }),
    );
  },
});

async function printTrajectory(task: string, file: string | undefined): Promise<void> {
  if (file !== undefined) {
    const lines = await withEngine((client) => saveTrajectory(client, task, file));
    return printReport({}, lines, () => lines);
  }
  const { trajectory, notices } = await request("task.trajectory", { task });
  printJson(trajectory);
  printNotices(notices);
}
