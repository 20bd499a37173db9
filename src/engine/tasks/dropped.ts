import type { Incoming } from "../../protocol/values.ts";
import { someOf } from "../../protocol/text.ts";
import { startOfChanges, tipOf } from "../services/git/base.ts";
import { applyChange } from "../services/git/merge.ts";
import { withoutRewound } from "../services/journal/journal.ts";
import { fileList, quoted } from "../services/prompts.ts";
import type { Job } from "./job.ts";

// What the person has dropped from a task stays out, or they hear of it.

export type Drop = Extract<Incoming, { kind: "drop" }>;

/** In `Job.reminded`. */
const DROPPED_WORK = "work that a person dropped";

/** Those that the person has not put back or rewound, oldest first. */
export function standingDrops({ task, journal }: Job): Drop[] {
  const events = (["incoming.taken", "task.rewound"] as const)
    .flatMap((type) => [...journal.eventsOfType(task.id, type)])
    // A rewind to a turn never takes the files back across a drop.
    .filter((event) => event.type !== "task.rewound" || event.turn === undefined)
    .sort((a, b) => a.seq - b.seq);
  const drops: Drop[] = [];
  for (const event of withoutRewound(events)) {
    if (event.type !== "incoming.taken" || event.incoming.kind !== "drop" || event.refused) continue;
    if (event.incoming.restores) drops.pop();
    else drops.push(event.incoming);
  }
  return drops;
}

/** An agent that has brought dropped work back is sent back once, which gives true. After that, the person is told. */
export async function sendBackOverDrops(job: Job, files: string): Promise<boolean> {
  const back = await droppedWorkIn(job, files);
  // What an earlier result had has been through this.
  const known = new Set(back.length > 0 ? await droppedWorkIn(job, tipOf(job.task)) : []);
  const fresh = back.filter((file) => !known.has(file));
  const wasReminded = job.reminded.delete(DROPPED_WORK);
  if (fresh.length === 0) return false;
  if (wasReminded) {
    job.journal.append(job.finding(`The agent brought back what you dropped from ${someOf(fresh)}.`));
    return false;
  }
  job.reminded.add(DROPPED_WORK);
  job.tell(
    `The developer dropped your changes to these files, and they are back:\n${quoted(fileList(fresh))}\n\nTake them out again. If the developer has since asked for them, or the task cannot be done without them, say so. Then finish again.`,
  );
  return true;
}

/** The dropped files that `commit` changes, and those in which it has a dropped hunk. */
async function droppedWorkIn(job: Job, commit: string): Promise<string[]> {
  const { store, task } = job;
  const drops = standingDrops(job);
  if (drops.length === 0) return [];
  const changed = new Set(await store.changedFiles(startOfChanges(task), commit));
  const found: string[] = [];
  for (const { from, withoutHunks, to } of drops) {
    found.push(...(await store.changedFiles(withoutHunks, to)));
    if (withoutHunks === from) continue;
    const { tree, conflicts } = await applyChange(store, from, withoutHunks, commit);
    found.push(...(await store.changedFiles(commit, tree)).filter((file) => !conflicts.includes(file)));
  }
  return [...new Set(found)].filter((file) => changed.has(file));
}
