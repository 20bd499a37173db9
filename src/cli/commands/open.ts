import { type Command, Option } from "commander";
import { editFolder } from "../../ui/desktop/editor.ts";
import { hasTerminal } from "../shared/prompt.ts";
import { withEngine } from "../shared/connect.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  print,
  styled,
  TASK_ARGUMENT,
  printNotices,
} from "../shared/output.ts";

export function open(program: Command): void {
  program
    .command("open")
    .description("open a task's files in your editor; your edits go back to its agent")
    .addHelpText(...examples("pitwall open t3 src/router.ts", "pitwall open t3 --path"))
    .argument(...TASK_ARGUMENT)
    .argument("[file]", "a file to open, in place of the folder")
    .option("--path", "print the folder, and open no editor")
    .addOption(new Option("--send", "send your edits and commits, and open no editor").conflicts("path"))
    .option(...JSON_OPTION)
    .action(
      (name: string, file: string | undefined, options: JsonOption & { path?: boolean; send?: boolean }) =>
        withEngine(async (client) => {
          const { task, folder, notices } = await client.request("editor.open", { task: name });
          if (!options.send) printNotices(notices);
          const hasEditor = hasTerminal() || Boolean(process.env.VISUAL || process.env.EDITOR);
          if (options.path || !(options.send || hasEditor))
            return print(options, { task: task.id, folder, sent: [] }, () => [styled(folder)]);

          if (!options.send) await editFolder(folder, file, options.json ? process.stderr : process.stdout);
          const outcome = await client.request("editor.send", { task: task.uid });
          const later = `Edits that you make there go to the agent with your next message, or with \`pitwall open ${task.id} --send\`.`;
          print(options, { task: task.id, folder, sent: outcome.files }, () =>
            [outcome.summary, ...(outcome.files.length > 0 ? [] : [later])].map((line) => styled(line)),
          );
          printNotices(outcome.notices);
        }),
    );
}
