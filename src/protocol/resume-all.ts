import type { Client } from "./client.ts";
import type { Params } from "./commands.ts";
import { messageOf } from "./failure.ts";
import type { TaskView } from "./views.ts";

interface Resumed {
  resumed: TaskView[];
  /** `failed`: it should have gone on, and could not. */
  left: { task: string; reason: string; failed: boolean }[];
}

/** Resumes the paused tasks of every project. One that cannot go on, say as its repository has moved, holds up no other. */
export async function resumeAll(
  client: Client,
  change: Omit<Params<"task.resume">, "task"> = {},
): Promise<Resumed> {
  const { resumed, left }: Resumed = { resumed: [], left: [] };
  for (const { task, obstacle } of await client.request("task.stopped", {})) {
    if (obstacle !== null) {
      left.push({ task, reason: obstacle, failed: false });
      continue;
    }
    try {
      resumed.push((await client.request("task.resume", { task, ...change })).task);
    } catch (error) {
      left.push({ task, reason: messageOf(error), failed: true });
    }
  }
  return { resumed, left };
}

/** Raw text: pass it through `printable`. */
export function leftLines({ left }: Resumed): string[] {
  return left.map(({ task, reason }) => `Left ${task}: ${reason}`);
}
