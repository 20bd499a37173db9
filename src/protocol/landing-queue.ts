import type { Client } from "./client.ts";
import type { Results } from "./commands.ts";
import { messageOf } from "./failure.ts";
import type { TaskView } from "./views.ts";

// A queue is one landing after another, each of them whole. So the engine keeps no state for it, and a client that
// goes away stops it between two tasks.

export const DETACHED_HEAD = "The checkout is on a detached HEAD. Switch to a branch, then land again.";

type Landed = Results["task.land"];

export interface Queue {
  into: string;
  entries: { task: TaskView; message?: string }[];
  squash?: boolean;
}

export interface QueueReport {
  into: string;
  landed: Landed[];
  failed: { task: string; error: string } | null;
  /** By alias, as `failed` is. */
  notTried: string[];
}

interface Progress {
  onStart: (task: TaskView, index: number) => void;
  onLanded: (landed: Landed) => void;
}

/** Stops at the first that fails. Each is checked on the branch as the one before has left it. */
export async function landInOrder(
  client: Client,
  { into, entries, squash }: Queue,
  { onStart, onLanded }: Progress,
): Promise<QueueReport> {
  const landed: Landed[] = [];
  for (const [index, { task, message }] of entries.entries()) {
    onStart(task, index);
    try {
      const seen = { into, commit: task.commit };
      const outcome = await client.request("task.land", { task: task.uid, squash, message, seen });
      landed.push(outcome);
      onLanded(outcome);
    } catch (error) {
      const notTried = entries.slice(index + 1).map((entry) => entry.task.id);
      return { into, landed, failed: { task: task.id, error: messageOf(error) }, notTried };
    }
  }
  return { into, landed, failed: null, notTried: [] };
}

/** Such as "Landed t1, t2 on main. Stopped at t3. Not tried: t4." */
export function queueSummary({ into, landed, failed, notTried }: QueueReport): string {
  return [
    landed.length > 0
      ? `Landed ${landed.map(({ task }) => task.id).join(", ")} on ${into}.`
      : "Nothing landed.",
    ...(failed ? [`Stopped at ${failed.task}.`] : []),
    ...(notTried.length > 0 ? [`Not tried: ${notTried.join(", ")}.`] : []),
  ].join(" ");
}
