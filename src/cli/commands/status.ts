import type { Command } from "commander";
import type { Client } from "../../protocol/client.ts";
import { taskReport, taskTable } from "../shared/describe.ts";
import { withEngine } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, print } from "../shared/output.ts";

type Options = JsonOption & { all?: boolean; archived?: boolean };

export function status(program: Command): void {
  program
    .command("status")
    .description("show this project's tasks, or one task")
    .addHelpText(...examples("pitwall status", "pitwall status t3 --json"))
    .argument("[task...]", "a task's id, or words of its title")
    .option("--all", "the tasks of every project")
    .option("--archived", "with those that have landed or were archived")
    .option(...JSON_OPTION)
    .action((words: string[], options: Options) =>
      withEngine((client) =>
        words.length > 0 ? showOne(client, words.join(" "), options) : showAll(client, options),
      ),
    );
}

async function showOne(client: Client, name: string, options: Options): Promise<void> {
  const task = await client.request("task.show", { task: name });
  const memory = options.json ? undefined : await client.request("task.memory", { task: task.uid });
  task.drift = (await client.request("task.drift", { task: task.uid }))[task.uid];
  print(options, task, () => taskReport(task, memory));
}

async function showAll(client: Client, options: Options): Promise<void> {
  const [tasks, drift] = await Promise.all([
    client.request("task.list", { allProjects: options.all, archived: options.archived }),
    client.request("task.drift", {}),
  ]);
  for (const task of tasks) task.drift = drift[task.uid];
  if (tasks.length > 0 || options.json) return print(options, tasks, () => taskTable(tasks));
  const { length } = await client.request("task.list", { allProjects: options.all, archived: true });
  const none = length > 0 ? `No open tasks; --archived lists ${length} more.` : "No tasks yet.";
  print(options, tasks, () => [`${none} Start one with: pitwall run "your goal"`]);
}
