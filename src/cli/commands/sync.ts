import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, requestAndFollow } from "../shared/detach.ts";

export const sync = defineCommand<DetachOption & { onto?: string }>({
  description: "rebase a task on its base branch and check again; the agent gets any conflict",
  examples: ["pitwall sync t3", "pitwall sync t3 --onto release"],
  arguments: TASK_ARGUMENT,
  options: {
    "--onto <source>": "another branch, commit or task, which it follows from then on",
    ...DETACH_OPTION,
  },
  run: (options, task: string) =>
    withEngine((client) => requestAndFollow(client, "task.sync", { task, onto: options.onto }, options)),
});
