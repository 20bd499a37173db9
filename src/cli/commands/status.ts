import type { Client } from "../../protocol/client.ts";
import { isIncomplete } from "../../protocol/overlaps.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { taskReport, taskTable } from "../shared/describe.ts";
import { type JsonOption, print, printJson, printStderr } from "../shared/output.ts";

type Options = JsonOption & { all?: boolean; archived?: boolean };

export const status = defineCommand<Options>({
  description: "show this project's tasks, or one task",
  examples: ["pitwall status", "pitwall status t3 --json"],
  arguments: { "[task...]": "a task's id, or words of its title" },
  options: {
    "--all": "the tasks of every project",
    "--archived": "with those that have landed or were archived",
  },
  run: (options, words: string[]) =>
    withEngine((client) =>
      words.length > 0 ? showOne(client, words.join(" "), options) : showAll(client, options),
    ),
});

async function showOne(client: Client, name: string, options: Options): Promise<void> {
  const task = await client.request("task.show", { task: name, compare: true });
  task.drift = (await client.request("task.drift", { task: task.uid }))[task.uid];
  if (options.json) return printJson(task);
  const [memory, budget] = await Promise.all([
    client.request("task.memory", { task: task.uid }),
    client.request("budget.task", { task: task.uid, change: {} }),
  ]);
  print(options, task, () => taskReport(task, { memory, budget }));
}

async function showAll(client: Client, options: Options): Promise<void> {
  const [tasks, drift] = await Promise.all([
    client.request("task.list", { allProjects: options.all, archived: options.archived }),
    client.request("task.drift", {}),
  ]);
  for (const task of tasks) task.drift = drift[task.uid];
  if (tasks.some(isIncomplete))
    printStderr("Overlaps are still being compared. Ask again for the rest.", "dim");
  if (tasks.length > 0 || options.json) return print(options, tasks, () => taskTable(tasks));
  const { length } = await client.request("task.list", { allProjects: options.all, archived: true });
  const none = length > 0 ? `No open tasks; --archived lists ${length} more.` : "No tasks yet.";
  print(options, tasks, () => [`${none} Start one with: pitwall run "your goal"`]);
}
