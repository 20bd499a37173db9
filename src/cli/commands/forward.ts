import { forwardLine, NO_BROWSER } from "../../protocol/present/reports.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { print, printStderr } from "../shared/output.ts";

export const forward = defineCommand<{ to?: string; open?: boolean }>({
  description: "open a port of a task's sandbox on your loopback",
  examples: ["pitwall forward t3 3000 --to 8080"],
  arguments: {
    ...TASK_ARGUMENT,
    "[port]": "the port inside; by default, the one that its dev server listens on",
  },
  options: {
    "--to <port>": "the port on your side; by default the same one, if it is free",
    "--open": "also open it in your browser",
  },
  async run(options, task: string, port: string | undefined) {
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
});
