import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, print, type Style, styled, TASK_ARGUMENT, tell } from "../output.ts";

const LINE_STYLES: [RegExp, Style][] = [
  [/^(diff |index |--- |\+\+\+ )/, "bold"],
  [/^@@/, "cyan"],
  [/^\+/, "green"],
  [/^-/, "red"],
];

export function diff(program: Command): void {
  program
    .command("diff")
    .description("show a task's work so far")
    .addHelpText(...examples("pitwall diff t3"))
    .argument(...TASK_ARGUMENT)
    .option(...JSON_OPTION)
    .action(async (task: string, options: JsonOption) => {
      const work = await withEngine((client) => client.request("task.diff", { task }));
      const lines = work.patch.split(/\r?\n/).slice(0, -1);
      // Piped, the patch stays exact, so that `git apply` can take it.
      if (!options.json && !process.stdout.isTTY) process.stdout.write(work.patch);
      else
        print(options, work, () =>
          lines.map((line) => styled(line, LINE_STYLES.find(([start]) => start.test(line))?.[1])),
        );
      if (work.files.length === 0) tell(`${work.task} has changed no files.`);
    });
}
