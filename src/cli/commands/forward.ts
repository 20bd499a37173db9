import type { Command } from "commander";
import { forwardLine, NO_BROWSER } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  print,
  printStderr,
  TASK_ARGUMENT,
} from "../shared/output.ts";

export function forward(program: Command): void {
  program
    .command("forward")
    .description("open a port of a task's sandbox on your loopback")
    .addHelpText(...examples("pitwall forward t3 3000 --to 8080"))
    .argument(...TASK_ARGUMENT)
    .argument("[port]", "the port inside; by default, the one that its dev server listens on")
    .option("--to <port>", "the port on your side; by default the same one, if it is free")
    .option("--open", "also open it in your browser")
    .option(...JSON_OPTION)
    .action(
      async (
        task: string,
        port: string | undefined,
        options: JsonOption & { to?: string; open?: boolean },
      ) => {
        const to = options.to === undefined ? undefined : Number(options.to);
        const opened = await request("task.forward", {
          task,
          port: port === undefined ? undefined : Number(port),
          to,
        });
        print(options, opened, () => [forwardLine(opened)]);
        if (process.env.PITWALL_HOST)
          printStderr("This command carries it from the server. Ctrl-C ends that.", "dim");
        if (!options.open) return;
        const { openInBrowser } = await import("../../ui/desktop/desktop.ts");
        if (!(await openInBrowser(opened.url, process.env))) printStderr(NO_BROWSER, "yellow");
      },
    );
}
