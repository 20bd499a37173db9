import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { Client } from "../../protocol/client.ts";
import type { Params, Results } from "../../protocol/commands.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { DETACHED_HEAD, landInOrder, queueSummary } from "../../protocol/landing-queue.ts";
import type { TaskView } from "../../protocol/views.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { requestAndFollow } from "../shared/detach.ts";
import { type JsonOption, printJson, printNotices, printOutcome, printStderr } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";

type Options = JsonOption &
  Omit<Params<"task.land"> & Params<"pull.open">, "task" | "seen"> & {
    resolve?: boolean;
    pr?: boolean;
    undo?: boolean;
  };

const LOCAL = ["squash", "message"];

export const land = defineCommand<Options>({
  description: "merge done tasks into your current branch, or open a pull request",
  examples: [
    'pitwall land t3 --squash -m "Fix routing"',
    "pitwall land t1 t2 t3",
    "pitwall land --undo",
    "pitwall land t3 --pr --draft",
  ],
  arguments: { "[task...]": "a task's id, or words of its title in quotes; several land in that order" },
  options: {
    "--squash": "as one commit for each task",
    "-m, --message <text>": "for the squashed commit, or for a merge commit",
    "--resolve": { description: "have the agent merge your branch into its work first", conflicts: LOCAL },
    "--undo": { description: "take the last landing back", conflicts: [...LOCAL, "resolve", "pr"] },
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
  async run(options, tasks: string[]) {
    const { json, resolve, pr, undo, squash, message, ...pullOptions } = options;
    const [task, ...others] = tasks;
    if (!pr && Object.keys(pullOptions).length > 0)
      throw new UsageError("Some of those options are for a pull request. Add --pr.");
    if (others.length > 0) {
      const single = Object.entries({ resolve, pr, undo, message }).find(([, value]) => value !== undefined);
      if (single) throw new UsageError(`--${single[0]} takes one task, and you named ${tasks.length}.`);
      return withEngine((client) => landSeveral(client, tasks, options));
    }
    if (undo) return withEngine((client) => undoLanding(client, task, options));
    if (task === undefined) throw new UsageError("Name the tasks to land, as in `pitwall land t1 t2`.");
    return withEngine((client) =>
      pr
        ? requestAndFollow(client, "pull.open", { task, ...pullOptions }, { json })
        : landTask(client, task, { json, resolve, squash, message }),
    );
  },
});

async function landTask(
  client: Client,
  task: string,
  { json, resolve, squash, message }: Options,
): Promise<void> {
  if (resolve) {
    const outcome = await client.request("task.resolve", { task });
    return printOutcome(
      { json },
      outcome,
      `${outcome.task.id} is merging your branch into its work. Land it again when it is done.`,
    );
  }
  if (!json && hasTerminal()) await confirmTests([await client.request("task.show", { task })]);
  printLanded(await client.request("task.land", { task, squash, message }), { json });
}

async function landSeveral(client: Client, tasks: string[], { json, squash }: Options): Promise<void> {
  const { into, tasks: entries } = await client.request("land.preview", { tasks });
  if (into === null) throw new Failure(DETACHED_HEAD);
  if (!json && hasTerminal()) await confirmTests(entries.map(({ task }) => task));
  const report = await landInOrder(
    client,
    { into, entries: entries.map(({ task }) => ({ task })), squash },
    {
      onStart: ({ id }, index) => printStderr(`Landing ${id} (${index + 1} of ${tasks.length})…`, "dim"),
      onLanded: (landed) => (json ? printNotices(landed.notices) : printLanded(landed, {})),
    },
  );
  const { landed, failed } = report;
  if (json) printJson({ ...report, landed: landed.map(({ task }) => task) });
  if (!failed) return;
  const rest = [failed.task, ...report.notTried].join(" ");
  throw new Failure(
    `${queueSummary(report)}\n${failed.task}: ${failed.error}\nTo go on afterwards: pitwall land ${rest}${squash ? " --squash" : ""}`,
  );
}

async function undoLanding(client: Client, task: string | undefined, options: JsonOption): Promise<void> {
  const undone = await client.request("land.undo", { task });
  const now = `${undone.into} is at ${undone.commit.slice(0, 10)} again`;
  printOutcome(
    options,
    undone,
    `Took back ${undone.task.id}'s landing: ${now}, and ${undone.task.id} is back on the list.`,
  );
}

function printLanded(landed: Results["task.land"], { json }: JsonOption): void {
  const { task, into, commit } = landed;
  const what = task.landed ? `Landed ${task.id} on ${into}` : `Updated ${into}`;
  printOutcome({ json }, landed, `${what}, which is now at ${commit.slice(0, 10)}.`);
  if (!json) printNotices(task.findings);
}

/** Landing accepts a task's changed tests, so a person at a terminal sees them first. */
async function confirmTests(tasks: TaskView[]): Promise<void> {
  for (const { id, state, changedTests } of tasks) {
    if (state !== "done" || !changedTests) continue;
    if (tasks.length > 1) printStderr(`${id}:`, "bold");
    for (const line of changedTestsLines(changedTests)) printStderr(line);
    if (!(await confirm("Accept these changes to the tests, and land?")))
      throw new Failure("Nothing was changed.");
  }
}
