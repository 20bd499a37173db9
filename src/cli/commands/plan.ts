import { createReadStream } from "node:fs";
import { type Command, Option } from "commander";
import { readTextStream } from "../../engine/base/encoding.ts";
import { editPlan } from "../../ui/desktop/editor.ts";
import { withEngine } from "../shared/connect.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  printJson,
  printOutcome,
  TASK_ARGUMENT,
} from "../shared/output.ts";

const MAX_PLAN_MEGABYTES = 4;

export function plan(program: Command): void {
  program
    .command("plan")
    .description("print a task's plan as JSON, or change a proposed one")
    .addHelpText(...examples("pitwall plan t3 --edit"))
    .argument(...TASK_ARGUMENT)
    .addOption(new Option("--edit", "in $EDITOR").conflicts("file"))
    .option("--file <path>", "put this JSON in its place")
    .option(...JSON_OPTION)
    .action((task: string, options: JsonOption & { edit?: boolean; file?: string }) =>
      withEngine(async (client) => {
        if (!options.edit && options.file === undefined)
          return printJson(await client.request("plan.show", { task }));
        const json =
          options.file === undefined
            ? null
            : await readTextStream(createReadStream(options.file), options.file, MAX_PLAN_MEGABYTES);
        const outcome = await (json === null
          ? editPlan(client, task)
          : client.request("plan.replace", { task, json }));
        printOutcome(options, outcome, "Your plan is being tried, and then waits in `pitwall approvals`.");
      }),
    );
}
