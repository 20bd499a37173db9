import { isActive } from "../../protocol/state.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { entryLines } from "../shared/describe.ts";
import { follow } from "../shared/follow.ts";
import { print, printJson } from "../shared/output.ts";

export const log = defineCommand<{ follow?: boolean }>({
  description: "show what happened in a task",
  examples: ["pitwall log t3 --follow"],
  arguments: TASK_ARGUMENT,
  options: {
    "-f, --follow": "go on until the task is finished or paused",
    "--json": "print every event as JSON, one a line",
  },
  json: false,
  async run(options, task: string) {
    await withEngine((client) =>
      follow(client, task, {
        onEntry: (entry) => (options.json ? printJson(entry, 0) : print({}, entry, () => entryLines(entry))),
        until: ({ state }) => !options.follow || !(isActive(state) || state === "waiting"),
      }),
    );
  },
});
