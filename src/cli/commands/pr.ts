import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, requestAndFollow } from "../shared/detach.ts";

export const pr = defineCommand<DetachOption & { again?: boolean }>({
  description: "give the agent its pull request's comments and failed jobs, then update it",
  examples: ["pitwall pr t3"],
  arguments: TASK_ARGUMENT,
  options: { "--again": "also those that it has been given before", ...DETACH_OPTION },
  run: (options, task: string) =>
    withEngine((client) => requestAndFollow(client, "pull.review", { task, again: options.again }, options)),
});
