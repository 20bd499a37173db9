import { Failure } from "../../protocol/failure.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";

export const attach = defineCommand<{ second?: boolean }>({
  description: "take over the agent's shell, or open one beside it; Ctrl-] leaves",
  examples: ["pitwall attach t3", "pitwall attach t3 --second"],
  arguments: TASK_ARGUMENT,
  options: { "--second": "open a shell of your own in the same sandbox, while the agent goes on" },
  json: false,
  async run({ second }, task: string) {
    const { attachShell } = await import("../../ui/terminal/attach.ts");
    const { ascii, plain } = (await import("../shared/preferences.ts")).preferencesOf(process.env);
    const cutShort = await withEngine(async (client) => {
      const { id, title } = await client.request("task.show", { task });
      return attachShell(client, { alias: id, title }, { second, ascii, plain });
    });
    if (cutShort !== null) throw new Failure(cutShort);
  },
});
