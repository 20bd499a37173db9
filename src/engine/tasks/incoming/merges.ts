import type { NewEvent } from "../../../protocol/events.ts";
import { Failure } from "../../../protocol/failure.ts";
import { someOf } from "../../../protocol/text.ts";
import { type Entry, isFile } from "../../services/git/commits.ts";
import { noLongerReadable } from "../../services/git/filter-records.ts";
import { encodedFiles, mergedFiles, recordMerged } from "../../services/git/filters.ts";
import { asUtf8 } from "../../services/git/git.ts";
import { applyChange, type Merged } from "../../services/git/merge.ts";
import { fileList } from "../../services/prompts.ts";
import type { Job } from "../job.ts";
import { filteringOf } from "../outgoing.ts";

// git merges files as the person's filters store them. What it makes of them is not always fit for an agent.

/** A conflict that only the person can settle. */
export class Unmergeable extends Failure {
  constructor({ task: { alias, branch, state } }: Job, source: string, files: string[]) {
    const merge = /^[\w./-]+$/.test(source) ? `\`git merge ${source}\`` : `merge ${source}`;
    super(
      `${alias} conflicts with ${source} in ${someOf(files)}, which an agent cannot merge (encrypted, encoded, in Git LFS or not text). Nothing was changed. Settle it yourself${state === "done" ? "" : ` when ${alias} is done`}: \`git switch ${branch}\`, ${merge}, commit, and switch back. \`pitwall land ${alias}\` takes your commits there.`,
    );
  }
}

/**
 * Records that what git merged of two stored forms is a stored form, so that it is not filtered again.
 * `theirs` are commits of the person's that the task has yet to take in.
 */
export async function noteMerged(
  job: Job,
  sides: [string, string],
  { tree, conflictsAsBytes }: Pick<Merged, "tree" | "conflictsAsBytes">,
  theirs: string[],
): Promise<void> {
  const conflicts = new Set(conflictsAsBytes);
  const files = (await mergedFiles(job.store, sides, tree)).filter(({ path }) => !conflicts.has(path));
  if (files.length === 0) return;
  const context = await filteringOf(job);
  const rules = [...theirs, ...context.rules];
  const history = [...theirs, ...context.history];
  await recordMerged({ ...context, rules, history }, tree, files);
}

/** `applyChange`, with `noteMerged`. */
export function mergerFor(job: Job, theirs: string[]): typeof applyChange {
  return async (store, from, to, onto) => {
    const merged = await applyChange(store, from, to, onto);
    await noteMerged(job, [to, onto], merged, theirs);
    return merged;
  };
}

/** Warns both where a merge has put the person's encoded lines into a file that the agent wrote. */
export async function warnOfEncodedMerges(job: Job, from: string, to: string): Promise<NewEvent[]> {
  const files = await noLongerReadable(job.store, from, to);
  if (files.length === 0) return [];
  return [
    job.deferredMessage(
      `These files now hold the developer's changes as well as yours, so you see them encoded. Do not replace them, even if the check fails on them. Say so instead:\n${fileList(files)}`,
    ),
    job.finding(
      `Your lines were merged into ${someOf(files)}, so the agent and the check now see the encoded form. If the agent writes such a file again, your lines are lost.`,
    ),
  ];
}

/** The conflicts for which git kept one side's file whole, without markers. */
export async function withoutMarkers({ store }: Job, { tree, versions }: Merged): Promise<string[]> {
  const files: string[] = [];
  for (const [path, [, ours, theirs]] of versions) {
    if (!ours || !theirs || ours.blob === theirs.blob) continue;
    const isLink = !isFile(ours) || !isFile(theirs);
    const kept = await store.resolve(`${tree}:${asUtf8(path)}`);
    if (isLink || kept === ours.blob || kept === theirs.blob) files.push(asUtf8(path));
  }
  return files;
}

/** The conflicts in which an agent would not see both sides. */
export async function unmergeableFiles(job: Job, merged: Merged): Promise<string[]> {
  if (merged.conflicts.length === 0) return [];
  const entries = [...merged.versions.values()].flat().filter((entry): entry is Entry => entry !== undefined);
  const encoded = await encodedFiles(await filteringOf(job), merged.tree, entries.filter(isFile));
  return [...new Set([...encoded.map(asUtf8), ...(await withoutMarkers(job, merged))])];
}

/** Call this before a merge with `source` is handed to an agent. */
export async function refuseUnmergeable(job: Job, merged: Merged, source: string): Promise<void> {
  const files = await unmergeableFiles(job, merged);
  if (files.length > 0) throw new Unmergeable(job, source, files);
}

export function conflictMessage(others: string, files: string[]): string {
  return `Your work conflicts with ${others}. Your workspace now holds both, uncommitted, with git's conflict markers in:\n${fileList(files)}\n\nResolve each so that both sides' intent holds, then finish again.`;
}
