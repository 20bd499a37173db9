import { setTimeout as sleep } from "node:timers/promises";
import { type Command, InvalidArgumentError } from "commander";
import { isActive } from "../../protocol/state.ts";
import { taskReport } from "../shared/describe.ts";
import { withEngine } from "../shared/connect.ts";
import {
  examples,
  EXIT,
  exitCodeOf,
  JSON_OPTION,
  type JsonOption,
  print,
  TASK_ARGUMENT,
} from "../shared/output.ts";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function wait(program: Command): void {
  program
    .command("wait")
    .description("wait until a task ends or needs you")
    .addHelpText(...examples("pitwall wait t3 --timeout 600"))
    .argument(...TASK_ARGUMENT)
    .option("--timeout <seconds>", "give up after this long, with exit code 124", parseSeconds)
    .option(...JSON_OPTION)
    .action(async (name: string, options: JsonOption & { timeout?: number }) => {
      const task = await withEngine(async (client) => {
        const { uid } = await client.request("task.show", { task: name });
        const settled = client.request("task.wait", { task: uid });
        if (options.timeout === undefined) return settled;
        const timedOut = sleep(Math.min(options.timeout * 1000, LONGEST_TIMER_MS), null, { ref: false });
        return (await Promise.race([settled, timedOut])) ?? client.request("task.show", { task: uid });
      });
      print(options, task, () => taskReport(task));
      process.exitCode = isActive(task.state) ? EXIT.timedOut : exitCodeOf(task.state);
    });
}

function parseSeconds(text: string): number {
  if (!/^\d*\.?\d+$/.test(text)) throw new InvalidArgumentError("Give a number of seconds, such as 90.");
  return Number(text);
}
