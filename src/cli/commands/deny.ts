import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printOutcome } from "../shared/output.ts";

export const deny = defineCommand<{ reason?: string }>({
  description: "refuse a command or an edit; the agent goes on",
  examples: ['pitwall deny a7 --reason "Use the vendored copy"'],
  arguments: { "<id>": "an approval's id, such as a7" },
  options: { "--reason <text>": "tell the agent why, or what to do instead" },
  async run(options, approval: string) {
    const reason = options.reason || undefined;
    const outcome = await request("approval.answer", { approval, answer: "deny", reason });
    printOutcome(options, outcome, `Denied ${outcome.approval.id} of ${outcome.task.id}.`);
  },
});
