import path from "node:path";
import { reviewOf, type Sides } from "../../../protocol/changes.ts";
import type { NewEvent } from "../../../protocol/events.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { startOfChanges } from "../../services/git/base.ts";
import { ENGINE_IDENTITY } from "../../services/git/git.ts";
import { forceChange } from "../../services/git/merge.ts";
import { changesOf } from "../incoming/edits.ts";
import type { Job } from "../job.ts";

// Which diff the person means: the one before them, the task's as it is now, or the one that they last looked at.

/** A view asks again and again, and carrying a look over costs a merge. */
const carried = new WeakMap<Job, { key: string; tree: string }>();

/** `seen`, once it is known to be in the store, or else the task's diff as it is now. */
export async function sidesOf(job: Job, seen?: Sides): Promise<Sides> {
  if (!seen) {
    const { base, work } = await changesOf(job, () => job.workspace.latestCheckpoint());
    return { base, commit: work };
  }
  const trees = await Promise.all([seen.base, seen.commit].map((id) => job.store.resolve(`${id}^{tree}`)));
  if (trees.includes(null))
    throw new UsageError(
      `That is no diff of ${job.task.alias}'s. Look again: pitwall diff ${job.task.alias}`,
    );
  return seen;
}

/** A commit with the files of a side, which may be a bare tree that git would otherwise collect. */
export async function keptCommit({ store, task }: Job, side: string): Promise<string> {
  const commit =
    (await store.resolve(`${side}^{commit}`)) ?? (await store.commit(side, [], "Seen", ENGINE_IDENTITY));
  await store.keep(task.id, "edits", commit);
  return commit;
}

/** The events that record a look. None if it is the same as the last. */
export async function lookEvents(job: Job, { base: shown, commit }: Sides): Promise<NewEvent[]> {
  // A diff since the last look starts from a bare tree, which is not the task's base.
  const base = (await job.store.resolve(`${shown}^{commit}`)) ?? startOfChanges(job.task);
  const last = reviewOf(job.task).lastLook;
  if (last?.base === base && last.commit === commit) return [];
  await keptCommit(job, commit);
  return [{ type: "changes.seen", task: job.task.id, base, commit }];
}

/** The files as the person last saw them, carried onto `base`, so that what a sync has brought does not look new. */
export async function lastLookTree(job: Job, base: string): Promise<string | null> {
  const look = reviewOf(job.task).lastLook;
  if (!look) return null;
  const key = `${look.base} ${look.commit} ${base}`;
  const known = carried.get(job);
  if (known?.key === key) return known.tree;
  const tree =
    look.base === base
      ? await job.store.treeOf(look.commit)
      : (await forceChange(job.store, look.base, look.commit, base)).tree;
  carried.set(job, { key, tree });
  return tree;
}

/** A path as it was typed in `cwd`, from the repository's root. Outside the repository, paths count from its root. */
export function pathFromRoot({ project: { root } }: Job, cwd: string, typed: string): string {
  const leaves = (relative: string): boolean => relative === ".." || relative.startsWith("../");
  const file = path.relative(root, path.resolve(leaves(path.relative(root, cwd)) ? root : cwd, typed));
  if (leaves(file)) throw new UsageError(`${typed} is outside the task's repository, ${root}.`);
  return file;
}
