import { Failure } from "../../protocol/failure.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { attachTo } from "../shared/terminal.ts";

export const attach = defineCommand<{ second?: boolean }>({
  description: "take over the agent's shell, or open one beside it; Ctrl-] leaves",
  examples: ["pitwall attach t3", "pitwall attach t3 --second"],
  arguments: TASK_ARGUMENT,
  options: { "--second": "open a shell of your own in the same sandbox, while the agent goes on" },
  json: false,
  async run({ second }, task: string) {
    const cutShort = await withEngine(async (client) =>
      attachTo(client, await client.request("task.show", { task }), second),
    );
    if (cutShort !== null) throw new Failure(cutShort);
  },
});
