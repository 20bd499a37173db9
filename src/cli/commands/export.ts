import { exportLines } from "../../protocol/present/reports.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printNotices, printReport } from "../shared/output.ts";

interface Options {
  output?: string;
  transcripts?: boolean;
  force?: boolean;
  keepSecrets?: boolean;
}

const exportTask = defineCommand<Options>({
  description: "write a task to one file, for a teammate",
  examples: ["pitwall export t3 --output routing.pitwall"],
  arguments: TASK_ARGUMENT,
  options: {
    "-o, --output <file>": "default: a name from the task's title, in this folder",
    "--transcripts": "add what the agents said and ran, with secrets masked",
    "--force": "replace the file if it exists",
    "--keep-secrets": "export even commits that hold a known secret",
  },
  async run(options, task: string) {
    const { output: file, transcripts, force: overwrite, keepSecrets } = options;
    const report = await request("task.export", { task, file, transcripts, overwrite, keepSecrets });
    printReport(options, report, exportLines);
    printNotices(report.notices);
  },
});

export { exportTask as export };
