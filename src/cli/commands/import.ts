import { type Command, Option } from "commander";
import { importLines } from "../../protocol/present/reports.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, print, styled, tellNotices } from "../output.ts";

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
      const report = await withEngine((client) => client.request("task.import", { file, check, approvals }));
      print(options, report.task, () => importLines(report).map((line) => styled(line)));
      tellNotices(report.notices);
    });
}
