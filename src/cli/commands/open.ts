import { editFolder } from "../../ui/desktop/editor.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { print, printNotices, styled } from "../shared/output.ts";
import { hasTerminal } from "../shared/prompt.ts";

export const open = defineCommand<{ path?: boolean; send?: boolean }>({
  description: "open a task's files in your editor; your edits go back to its agent",
  examples: ["pitwall open t3 src/router.ts", "pitwall open t3 --path"],
  arguments: { ...TASK_ARGUMENT, "[file]": "a file to open, in place of the folder" },
  options: {
    "--path": "print the folder, and open no editor",
    "--send": { description: "send your edits and commits, and open no editor", conflicts: "path" },
  },
  run: (options, name: string, file: string | undefined) =>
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
});
