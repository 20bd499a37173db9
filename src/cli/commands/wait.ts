import { setTimeout as sleep } from "node:timers/promises";
import { InvalidArgumentError } from "commander";
import { isActive } from "../../protocol/state.ts";
import { LONGEST_TIMER_MS } from "../../protocol/timers.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { taskReport } from "../shared/describe.ts";
import { EXIT, exitCodeOf, print } from "../shared/output.ts";

export const wait = defineCommand<{ timeout?: number }>({
  description: "wait until a task ends or needs you",
  examples: ["pitwall wait t3 --timeout 600"],
  arguments: TASK_ARGUMENT,
  options: {
    "--timeout <seconds>": {
      description: "give up after this long, with exit code 124",
      parse: parseSeconds,
    },
  },
  async run(options, name: string) {
    const task = await withEngine(async (client) => {
      const { uid } = await client.request("task.show", { task: name });
      const settled = client.request("task.wait", { task: uid });
      if (options.timeout === undefined) return settled;
      const timedOut = sleep(Math.min(options.timeout * 1000, LONGEST_TIMER_MS), null, { ref: false });
      return (await Promise.race([settled, timedOut])) ?? client.request("task.show", { task: uid });
    });
    print(options, task, () => taskReport(task));
    process.exitCode = isActive(task.state) ? EXIT.timedOut : exitCodeOf(task.state);
  },
});

function parseSeconds(text: string): number {
  if (!/^\d*\.?\d+$/.test(text)) throw new InvalidArgumentError("Give a number of seconds, such as 90.");
  return Number(text);
}
