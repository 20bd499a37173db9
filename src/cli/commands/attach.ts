import { Failure } from "../../protocol/failure.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";

export const attach = defineCommand({
  description: "take over the agent's own shell; Ctrl-] hands it back",
  examples: ["pitwall attach t3"],
  arguments: TASK_ARGUMENT,
  json: false,
  async run(_options, task: string) {
    const { attachShell } = await import("../../ui/terminal/attach.ts");
    const cutShort = await withEngine(async (client) =>
      attachShell(client, (await client.request("task.show", { task })).id),
    );
    if (cutShort !== null) throw new Failure(cutShort);
  },
});
