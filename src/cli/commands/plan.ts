import { createReadStream } from "node:fs";
import { readTextStream } from "../../engine/base/encoding.ts";
import type { Client } from "../../protocol/client.ts";
import { editPlan } from "../../ui/desktop/editor.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { reasoningLines } from "../shared/describe.ts";
import { type JsonOption, printJson, printOutcome, printStderr } from "../shared/output.ts";

const MAX_PLAN_MEGABYTES = 4;

export const plan = defineCommand<{ edit?: boolean; file?: string }>({
  description: "print a task's plan as JSON, or change a proposed one",
  examples: ["pitwall plan t3 --edit"],
  arguments: TASK_ARGUMENT,
  options: {
    "--edit": { description: "in $EDITOR", conflicts: "file" },
    "--file <path>": "put this JSON in its place",
  },
  run: (options, task: string) =>
    withEngine(async (client) => {
      if (!options.edit && options.file === undefined) return showPlan(client, task, options);
      const json =
        options.file === undefined
          ? null
          : await readTextStream(createReadStream(options.file), options.file, MAX_PLAN_MEGABYTES);
      const outcome = await (json === null
        ? editPlan(client, task)
        : client.request("plan.replace", { task, json }));
      printOutcome(options, outcome, "Your plan is being tried, and then waits in `pitwall approvals`.");
    }),
});

/** The reasoning goes to standard error, so that the JSON can be edited and given back with `--file`. */
async function showPlan(client: Client, task: string, { json }: JsonOption): Promise<void> {
  printJson(await client.request("plan.show", { task }));
  if (json) return;
  const { id } = await client.request("task.show", { task });
  const pending = await client.request("approval.list", {});
  const asked = pending.find((approval) => approval.task === id && approval.kind === "plan");
  for (const line of reasoningLines(asked?.reasoning)) printStderr(line);
}
