import type { NewEvent } from "../../../protocol/events.ts";
import type { Base, Incoming } from "../../../protocol/values.ts";
import { originOf, tipOf } from "../../services/git/base.ts";
import { readLog } from "../../services/git/commits.ts";
import { type Merged, replay } from "../../services/git/merge.ts";
import { fileList } from "../../services/prompts.ts";
import type { Job } from "../job.ts";
import { conflictMessage, mergerFor, refuseUnmergeable, Unmergeable, warnOfEncodedMerges } from "./merges.ts";

type NewBase = Extract<Incoming, { kind: "base" }>;

interface Rebase extends Merged {
  base: Base;
  tip: string;
  /** The last of the old commits that went across. Null where the base is merged in instead. */
  reached: string | null;
}

/** What a new base makes of the task's commits and `files`. The task stays as it is. Throws `Unmergeable`. */
export async function planRebase(job: Job, incoming: NewBase, files: string): Promise<Rebase> {
  const { task, store } = job;
  const old = tipOf(task);
  const onto = incoming.base.commit;
  const merge = mergerFor(job, [onto]);
  const from = await startOfOwnWork(job, old, onto);
  const { base, reached: start } = await withUncommitted(job, from, incoming.base);
  const { tip, reached } = await replay(store, { from: start, to: old, onto: base.commit }, merge);
  const rebase = (await holdsOthersCommits(job, reached, old))
    ? { base, tip, reached: null, ...(await merge(store, from, files, onto)) }
    : { base, tip, reached, ...(await merge(store, reached, files, tip)) };
  await refuseUnmergeable(job, rebase, incoming.name);
  return rebase;
}

/** Moves the task onto a new base. Commits go across up to the first conflict, and the rest is the agent's to resolve. */
export async function takeNewBase(job: Job, incoming: NewBase): Promise<void> {
  const { store } = job;
  const files = await job.workspace.checkpoint();
  const { task, execution, session } = job;
  const old = tipOf(task);
  let rebase: Rebase;
  try {
    rebase = await planRebase(job, incoming, files);
  } catch (error) {
    if (!(error instanceof Unmergeable)) throw error;
    // The agent has written the file since `sync` looked.
    return job.journal.append(
      { type: "incoming.taken", task: task.id, incoming, head: task.head, refused: true },
      job.finding(`The sync was given up. ${error.message}`),
    );
  }
  const { base, tip, reached, tree, conflicts } = rebase;
  const warnings = await warnOfEncodedMerges(job, files, tree);
  if (reached === null) return mergeInstead(job, incoming, old, rebase, warnings);

  await store.keep(task.id, "results", tip);
  await store.keep(task.id, "base", base.commit);
  const changed = await store.changedFiles(files, tree);
  const left = await readLog(store, ["--first-parent", old, "--not", reached, task.base.commit]);
  const isWhole = reached === old && conflicts.length === 0;
  const text =
    conflicts.length > 0
      ? conflictMessage(`newer work on ${incoming.name}`, conflicts)
      : `Your work was rebased onto newer work on ${incoming.name}${isWhole ? "" : ", and part of it is now uncommitted"}. Install again if dependencies changed. These files differ from when you last saw them:\n${fileList(changed)}`;
  // Work that was finished, and went across whole, needs the check and no agent.
  const quiet = isWhole && (session?.final ?? true);
  const hasNoAgent = quiet && !session && execution.candidate?.commit === old;
  await job.workspace.reset(tree, tip, (reset): NewEvent[] => [
    { type: "task.rebased", task: task.id, onto: base.commit },
    {
      type: "incoming.taken",
      task: task.id,
      incoming,
      head: task.head && tip,
      base,
      rewritten: true,
      unapplied: left.map(({ message }) => message),
    },
    { ...reset, conflicts },
    ...warnings,
    quiet ? job.deferredMessage(text) : job.message(text),
    ...(hasNoAgent ? [{ type: "work.committed", ...job.ids, commit: tip } as const] : []),
  ]);
}

/** The commit after which the work is new to `onto`. */
async function startOfOwnWork({ task, store }: Job, work: string, onto: string): Promise<string> {
  const { base, landed, landedAs } = task;
  let from = await store.run(["rev-parse", originOf(base)]);
  const hasLanded = landedAs !== null && (await store.isAncestor(landedAs, onto));
  for (const later of [await store.ask(["merge-base", work, onto]), hasLanded ? landed : null])
    if (later !== null && (await store.isAncestor(from, later))) from = later;
  return from;
}

/** Uncommitted changes that the task took along stay part of its base, unless the person has committed them since. */
async function withUncommitted(
  { task, store }: Job,
  from: string,
  base: Base,
): Promise<{ base: Base; reached: string }> {
  if (!task.base.includesUncommitted) return { base, reached: from };
  const { tip, reached } = await replay(store, { from, to: task.base.commit, onto: base.commit });
  return { base: { ...base, commit: tip, includesUncommitted: tip !== base.commit }, reached };
}

async function holdsOthersCommits({ task, store }: Job, from: string, to: string): Promise<boolean> {
  const range = [to, "--not", from, task.base.commit];
  return (
    (await store.run(["rev-list", "--invert-grep", `--grep=^Pitwall-Task: ${task.id}`, ...range])) !== ""
  );
}

/** What is left after a conflict becomes one commit of the agent's. That must not swallow a person's commits. */
async function mergeInstead(
  job: Job,
  incoming: NewBase,
  old: string,
  { tree, conflicts }: Merged,
  warnings: NewEvent[],
): Promise<void> {
  const { task } = job;
  const { commit, branch, follows } = incoming.base;
  const base = { ...task.base, branch, follows };
  await job.workspace.reset(tree, old, (reset) => [
    { type: "incoming.taken", task: task.id, incoming, head: task.head, base },
    { type: "task.merging", task: task.id, commit },
    { ...reset, conflicts },
    ...warnings,
    job.message(mergeMessage(incoming.name, conflicts)),
    job.finding(`${incoming.name} was merged in, since a rebase would have lost a person's commits.`),
  ]);
}

export function mergeMessage(source: string, conflicts: string[]): string {
  return conflicts.length > 0
    ? conflictMessage(`newer work on ${source}`, conflicts)
    : `Newer work on ${source} is now merged into your workspace, uncommitted. Make the check pass on the two together.`;
}
