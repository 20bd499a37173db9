import type { Command } from "commander";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printOutcome } from "../shared/output.ts";

export function deny(program: Command): void {
  program
    .command("deny")
    .description("refuse a command or an edit; the agent goes on")
    .addHelpText(...examples('pitwall deny a7 --reason "Use the vendored copy"'))
    .argument("<id>", "an approval's id, such as a7")
    .option("--reason <text>", "tell the agent why, or what to do instead")
    .option(...JSON_OPTION)
    .action(async (approval: string, options: JsonOption & { reason?: string }) => {
      const reason = options.reason || undefined;
      const outcome = await request("approval.answer", { approval, answer: "deny", reason });
      printOutcome(options, outcome, `Denied ${outcome.approval.id} of ${outcome.task.id}.`);
    });
}
