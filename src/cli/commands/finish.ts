import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, followAndReport, lastEventOf } from "../shared/detach.ts";
import { printNotices } from "../shared/output.ts";

export const finish = defineCommand<DetachOption>({
  description: "commit and check a pairing task's work",
  examples: ["pitwall finish t3"],
  arguments: TASK_ARGUMENT,
  options: DETACH_OPTION,
  run: (options, name: string) =>
    withEngine(async (client) => {
      const after = await lastEventOf(client, name);
      const { task, notices } = await client.request("task.finish", { task: name });
      printNotices(notices);
      await followAndReport(client, task, options, after);
    }),
});
