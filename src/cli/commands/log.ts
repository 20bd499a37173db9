import type { Command } from "commander";
import { isActive } from "../../protocol/state.ts";
import { entryLines } from "../shared/describe.ts";
import { withEngine } from "../shared/connect.ts";
import { follow } from "../shared/follow.ts";
import { examples, type JsonOption, print, printJson, TASK_ARGUMENT } from "../shared/output.ts";

export function log(program: Command): void {
  program
    .command("log")
    .description("show what happened in a task")
    .addHelpText(...examples("pitwall log t3 --follow"))
    .argument(...TASK_ARGUMENT)
    .option("-f, --follow", "go on until the task is finished or paused")
    .option("--json", "print every event as JSON, one a line")
    .action(async (task: string, options: JsonOption & { follow?: boolean }) => {
      await withEngine((client) =>
        follow(client, task, {
          onEntry: (entry) =>
            options.json ? printJson(entry, 0) : print({}, entry, () => entryLines(entry)),
          until: ({ state }) => !options.follow || !(isActive(state) || state === "waiting"),
        }),
      );
    });
}
