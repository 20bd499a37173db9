import type { Client } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import type { LogEntry } from "../../protocol/events.ts";
import type { TaskView } from "../../protocol/views.ts";
import { tell } from "../output.ts";

const PAGE_SIZE = 200;

export interface Following {
  after?: number;
  onEntry: (entry: LogEntry) => void;
  /** Asked whenever every event so far has been handed over. */
  until: (task: TaskView) => boolean;
}

/** Pages through a task's events, and waits for more until the task is as `until` wants it. */
export async function follow(
  client: Client,
  name: string,
  { after = 0, onEntry, until }: Following,
): Promise<{ task: TaskView; after: number }> {
  let wait = false;
  for (;;) {
    const { task, entries }: Results["task.log"] = await client.request("task.log", {
      task: name,
      after,
      limit: PAGE_SIZE,
      wait,
    });
    entries.forEach(onEntry);
    after = entries.at(-1)?.seq ?? after;
    name = task.uid;
    wait = entries.length < PAGE_SIZE;
    if (wait && until(task)) return { task, after };
  }
}

/** Tells what the tasks' sandboxes are waiting for, such as the first build of the image. */
export async function showProgress(client: Client, tasks: TaskView[]): Promise<void> {
  let last: string | null = null;
  client.on("pane", ({ progress }) => {
    if (progress === null || progress === last) return;
    last = progress;
    tell(progress, "dim");
  });
  await client.request("panes.watch", { panes: tasks.map(({ uid }) => ({ task: uid, cols: 1, rows: 1 })) });
}
