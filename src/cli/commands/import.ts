import { importLines } from "../../protocol/present/reports.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { print, printNotices, styled } from "../shared/output.ts";

const importTask = defineCommand<{ check?: string; approvals?: ApprovalMode }>({
  description: "take over a task that a teammate exported",
  examples: ['pitwall import routing.pitwall --check "npm test"'],
  arguments: { "<file>": "from `pitwall export`" },
  options: {
    "--check <command>": "your own check, in place of theirs",
    "--approvals <mode>": {
      description: "how much its agents may do without asking",
      choices: ApprovalMode.options,
    },
  },
  async run(options, file: string) {
    const { check, approvals } = options;
    const report = await request("task.import", { file, check, approvals });
    print(options, report.task, () => importLines(report).map((line) => styled(line)));
    printNotices(report.notices);
  },
});

export { importTask as import };
