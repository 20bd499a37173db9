import { importLines } from "../../protocol/present/reports.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { print, printNotices, styled } from "../shared/output.ts";

const importTask = defineCommand<{ check?: string; approvals?: ApprovalMode; withSecrets?: boolean }>({
  description: "take over a task that a teammate exported",
  examples: ['pitwall import routing.pitwall --check "npm test"'],
  arguments: { "<file>": "from `pitwall export`" },
  options: {
    "--check <command>": "your own check, in place of theirs",
    "--approvals <mode>": {
      description: "how much its agents may do without asking",
      choices: ApprovalMode.options,
    },
    "--with-secrets": "give a stranger's code your .worktreeinclude files and sandbox.env too",
  },
  async run(options, file: string) {
    const { check, approvals, withSecrets } = options;
    const report = await request("task.import", { file, check, approvals, withSecrets });
    print(options, report.task, () => importLines(report).map((line) => styled(line)));
    printNotices(report.notices);
  },
});

export { importTask as import };
