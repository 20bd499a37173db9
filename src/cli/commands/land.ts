import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { Client } from "../../protocol/client.ts";
import type { Params } from "../../protocol/commands.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { requestAndFollow } from "../shared/follow.ts";
import { type JsonOption, printNotices, printOutcome, printStderr } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";

type Options = JsonOption &
  Omit<Params<"task.land"> & Params<"pull.open">, "task"> & { resolve?: boolean; pr?: boolean };

const LOCAL = ["squash", "message"];

export const land = defineCommand<Options>({
  description: "merge a done task into your current branch, or open a pull request",
  examples: ['pitwall land t3 --squash -m "Fix routing"', "pitwall land t3 --pr --draft"],
  arguments: TASK_ARGUMENT,
  options: {
    "--squash": "as one commit",
    "-m, --message <text>": "for the squashed commit, or for a merge commit",
    "--resolve": { description: "have the agent merge your branch into its work first", conflicts: LOCAL },
    "--pr": {
      description: "push it and open a pull request, or update the one it has",
      conflicts: [...LOCAL, "resolve"],
    },
    "--branch <name>": "with --pr: the name to push it under",
    "--into <branch>": "with --pr: the branch to merge into",
    "--title <text>": "with --pr: in place of the task's",
    "--draft": "with --pr: as a draft",
    "--include-uncommitted": "with --pr: also publish the uncommitted changes that it started from",
  },
  run: (options, task: string) => withEngine((client) => landTask(client, task, options)),
});

async function landTask(
  client: Client,
  task: string,
  { json, resolve, pr, squash, message, ...pullOptions }: Options,
): Promise<void> {
  if (pr) return requestAndFollow(client, "pull.open", { task, ...pullOptions }, { json });
  if (Object.keys(pullOptions).length > 0)
    throw new UsageError("Some of those options are for a pull request. Add --pr.");
  if (resolve) {
    const outcome = await client.request("task.resolve", { task });
    return printOutcome(
      { json },
      outcome,
      `${outcome.task.id} is merging your branch into its work. Land it again when it is done.`,
    );
  }
  if (!json && !(await agreesToTests(client, task))) throw new Failure("Nothing was changed.");
  const landed = await client.request("task.land", { task, squash, message });
  const { into, commit } = landed;
  const what = landed.task.landed ? `Landed ${landed.task.id} on ${into}` : `Updated ${into}`;
  printOutcome({ json }, landed, `${what}, which is now at ${commit.slice(0, 10)}.`);
  if (!json) printNotices(landed.task.findings);
}

/** Landing accepts a task's changed tests, so a person at a terminal sees them first. */
async function agreesToTests(client: Client, task: string): Promise<boolean> {
  if (!hasTerminal()) return true;
  const { state, changedTests } = await client.request("task.show", { task });
  if (state !== "done" || !changedTests) return true;
  for (const line of changedTestsLines(changedTests)) printStderr(line);
  return confirm("Accept these changes to the tests, and land?");
}
