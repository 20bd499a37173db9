import { UsageError } from "../../protocol/failure.ts";
import { attemptLines } from "../../protocol/present/attempts.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { print, printOutcome, printStderr, styled } from "../shared/output.ts";

export const pick = defineCommand({
  description: "compare a task's attempts, or make one its result",
  examples: ["pitwall pick t3", "pitwall pick t3 2"],
  arguments: { ...TASK_ARGUMENT, "[attempt]": "its number, or its agent; leave it out to see the table" },
  async run(options, name: string, named?: string) {
    const attempt = named ?? /^t\d+\/(\d+)$/.exec(name)?.[1];
    if (attempt !== undefined) {
      const outcome = await request("task.pick", { task: name, attempt });
      return printOutcome(options, outcome, `Attempt ${outcome.attempt} is ${outcome.task.id}'s result.`);
    }
    const task = await request("task.show", { task: name });
    const [first] = task.attempts;
    if (!first)
      throw new UsageError(
        `${task.id} has no attempts. \`pitwall run --attempts 3\` starts a task with some.`,
      );
    print(options, task, () => attemptLines(task.attempts).map((line) => styled(line)));
    printStderr(
      `\nRead one: pitwall diff ${first.task}   Take it: pitwall pick ${task.id} ${first.id}`,
      "dim",
    );
  },
});
