import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { JSON_OPTION, type JsonOption, print, TASK_ARGUMENT, tell } from "../output.ts";

export function forward(program: Command): void {
  program
    .command("forward")
    .description("open a port of a task's sandbox on your loopback")
    .argument(...TASK_ARGUMENT)
    .argument("<port>", "the port inside, such as a dev server's")
    .option("--to <port>", "the port on your side; by default the same one, if it is free")
    .option(...JSON_OPTION)
    .action(async (task: string, port: string, options: JsonOption & { to?: string }) => {
      const to = options.to === undefined ? undefined : Number(options.to);
      const opened = await withEngine((client) =>
        client.request("task.forward", { task, port: Number(port), to }),
      );
      print(options, opened, () => [
        `${opened.url} is forwarded to port ${port} of ${opened.task}, until its sandbox stops.`,
      ]);
      if (process.env.PITWALL_HOST) tell("This command carries it from the server. Ctrl-C ends that.", "dim");
    });
}
