import type { Command } from "commander";
import { exportLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  printNotices,
  printReport,
  TASK_ARGUMENT,
} from "../shared/output.ts";

interface Options extends JsonOption {
  output?: string;
  transcripts?: boolean;
  force?: boolean;
  keepSecrets?: boolean;
}

export { exportTask as export };

function exportTask(program: Command): void {
  program
    .command("export")
    .description("write a task to one file, for a teammate")
    .addHelpText(...examples("pitwall export t3 --output routing.pitwall"))
    .argument(...TASK_ARGUMENT)
    .option("-o, --output <file>", "default: a name from the task's title, in this folder")
    .option("--transcripts", "add what the agents said and ran, with secrets masked")
    .option("--force", "replace the file if it exists")
    .option("--keep-secrets", "export even commits that hold a known secret")
    .option(...JSON_OPTION)
    .action(async (task: string, options: Options) => {
      const { output: file, transcripts, force: overwrite, keepSecrets } = options;
      const report = await request("task.export", { task, file, transcripts, overwrite, keepSecrets });
      printReport(options, report, exportLines);
      printNotices(report.notices);
    });
}
