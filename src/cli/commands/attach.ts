import type { Command } from "commander";
import { Failure } from "../../protocol/failure.ts";
import { withEngine } from "../shared/connect.ts";
import { examples, TASK_ARGUMENT } from "../shared/output.ts";

export function attach(program: Command): void {
  program
    .command("attach")
    .description("take over the agent's own shell; Ctrl-] hands it back")
    .addHelpText(...examples("pitwall attach t3"))
    .argument(...TASK_ARGUMENT)
    .action(async (task: string) => {
      const { attachShell } = await import("../../ui/terminal/attach.ts");
      const cutShort = await withEngine(async (client) =>
        attachShell(client, (await client.request("task.show", { task })).id),
      );
      if (cutShort !== null) throw new Failure(cutShort);
    });
}
