import { type Command, Option } from "commander";
import { importLines } from "../../protocol/present/reports.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, print, printNotices, styled } from "../shared/output.ts";

export { importTask as import };

function importTask(program: Command): void {
  program
    .command("import")
    .description("take over a task that a teammate exported")
    .addHelpText(...examples('pitwall import routing.pitwall --check "npm test"'))
    .argument("<file>", "from `pitwall export`")
    .option("--check <command>", "your own check, in place of theirs")
    .addOption(
      new Option("--approvals <mode>", "how much its agents may do without asking").choices(
        ApprovalMode.options,
      ),
    )
    .option(...JSON_OPTION)
    .action(async (file: string, options: JsonOption & { check?: string; approvals?: ApprovalMode }) => {
      const { check, approvals } = options;
      const report = await request("task.import", { file, check, approvals });
      print(options, report.task, () => importLines(report).map((line) => styled(line)));
      printNotices(report.notices);
    });
}
