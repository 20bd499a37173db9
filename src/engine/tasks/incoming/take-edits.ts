import type { NewEvent } from "../../../protocol/events.ts";
import { someOf } from "../../../protocol/text.ts";
import type { Base, Incoming } from "../../../protocol/values.ts";
import { startOfChanges } from "../../services/git/base.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { forceChange, replay } from "../../services/git/merge.ts";
import { cutMiddle, fileList, quoted } from "../../services/prompts.ts";
import { weakenedTests } from "../checks/weakened-tests.ts";
import { commitSoFar } from "../delivery.ts";
import type { Job } from "../job.ts";
import { noteMerged, unmergeableFiles, warnOfEncodedMerges } from "./merges.ts";

type Edits = Extract<Incoming, { kind: "edits" }>;

const MAX_PATCH_LENGTH = 6000;

const OPENINGS = {
  editor: "The developer changed these files in their own editor",
  branch: "The developer made commits on your branch, which change these files",
  "pull request": "Someone pushed commits to the pull request, which change these files",
};

/**
 * Puts a person's commits on top of the agent's work so far. Where both changed the same lines, the person's stay.
 * Nothing is recorded unless it is `stillWanted` by then.
 */
export async function takeEdits(job: Job, edits: Edits, stillWanted = (): boolean => true): Promise<void> {
  const { store } = job;
  const files = await job.workspace.checkpoint();
  const { task, execution, session, journal } = job;
  const { conflicts } = execution;
  const old = task.head ?? task.base.commit;
  const committed = await commitSoFar(job, files);
  const isDue = (): boolean => job.task.incoming?.[0] === edits && stillWanted();
  if (edits.source === "branch" && committed === null) {
    // The branch keeps them, and they are found again once the merge is over.
    const nothing = { ...edits, to: edits.from };
    if (isDue())
      journal.append({ type: "incoming.taken", task: task.id, incoming: nothing, head: task.head });
    return;
  }
  const { tree, overruled, merged: both } = await overruleWith(job, edits, edits.from, edits.to, files);
  const unmergeable = await unmergeableFiles(job, both);
  // In the middle of a merge there is no commit to build on, so the edits join the uncommitted files.
  const head =
    committed && (await (edits.source === "branch" ? withBranch : withCommits)(job, edits, committed));
  if (head) await store.keep(task.id, "results", head);
  const base = head && edits.source === "branch" ? await baseAfterRewrite(job, edits, head) : undefined;
  // A sync may have brought a still newer base in the meantime.
  const { merged } = edits;
  const hasMerged =
    !base &&
    head &&
    merged &&
    (await store.isAncestor(merged, head)) &&
    !(await store.isAncestor(merged, old));

  const findings = committed ? await weakenedTests(store, old, committed) : [];
  if (unmergeable.length > 0)
    findings.push(
      `The agent and a person both changed ${someOf(unmergeable)}, which an agent cannot merge. The person's version replaced the agent's.`,
    );
  const warnings = await warnOfEncodedMerges(job, files, tree);
  const [changed, patch] = await Promise.all([store.changedFiles(files, tree), store.patch(files, tree)]);
  const news = [
    `${OPENINGS[edits.source]}. Your workspace has the changes. Keep them unless the developer says otherwise:\n${quoted(fileList(changed))}`,
    overruled.length > 0 &&
      `You had changed the same lines in these, and theirs replaced yours. Build on their version:\n${quoted(fileList(overruled))}`,
    `The difference:\n${quoted(cutMiddle(patch, MAX_PATCH_LENGTH, "read the files for the rest"))}`,
  ]
    .filter(Boolean)
    .join("\n\n");
  // Commits on top of finished work need the check, and no agent.
  const quiet = edits.source === "branch" && (session?.final ?? true);
  const isHandedIn = quiet && head && committed === old && execution.candidate?.commit === old;
  await job.workspace.reset(head ? `${head}^{tree}` : tree, head ?? old, (reset): NewEvent[] => {
    if (!isDue()) return [];
    const taken = {
      type: "incoming.taken",
      task: task.id,
      incoming: edits,
      head: head ?? task.head,
    } as const;
    return [
      ...(base ? [{ type: "task.rebased", task: task.id, onto: base.commit } as const] : []),
      base ? { ...taken, base, rewritten: true } : taken,
      ...(hasMerged ? [{ type: "task.merging", task: task.id, commit: merged } as const] : []),
      { ...reset, conflicts },
      ...warnings,
      ...findings.map((finding) => job.finding(finding)),
      ...(changed.length > 0 ? [quiet ? job.deferredMessage(news) : job.message(news)] : []),
      ...(isHandedIn ? [{ type: "work.committed", ...job.ids, commit: head } as const] : []),
    ];
  });
}

async function overruleWith(
  job: Job,
  edits: Edits,
  from: string,
  to: string,
  onto: string,
): ReturnType<typeof forceChange> {
  const result = await forceChange(job.store, from, to, onto);
  // What is saved in the editor's folder has not been through a filter.
  const theirs = edits.source === "editor" ? [] : [edits.to];
  await noteMerged(job, [to, onto], { tree: result.tree, conflictsAsBytes: [] }, theirs);
  return result;
}

/** The commits of the person's own branch stay as they are, with their ids and signatures, unless a sync has left them behind. */
async function withBranch(job: Job, edits: Edits, onto: string): Promise<string> {
  const { store, repo } = job;
  const { from, to } = edits;
  if (onto === from || (await store.isAncestor(onto, to))) return to;
  if (!(await store.isAncestor(from, onto))) return withCommits(job, edits, onto);
  const { tree } = await overruleWith(job, edits, from, to, onto);
  return store.commit(tree, [onto, to], `Merge your commits on ${job.task.branch}`, await identityOf(repo));
}

/** Undefined while the work still grows out of the commit that it did. */
async function baseAfterRewrite(
  { task, store }: Job,
  { merged }: Edits,
  head: string,
): Promise<Base | undefined> {
  const start = startOfChanges(task);
  if (await store.isAncestor(start, head)) return undefined;
  const commit = merged ?? (await store.ask(["merge-base", start, head]));
  if (commit === null) return undefined;
  await store.keep(task.id, "base", commit);
  return {
    ...task.base,
    commit,
    includesUncommitted: commit === task.base.commit && task.base.includesUncommitted,
  };
}

async function withCommits(job: Job, edits: Edits, onto: string): Promise<string> {
  const { store, repo } = job;
  const { source, from, to } = edits;
  const apply = async (
    _: unknown,
    before: string,
    after: string,
    tip: string,
  ): Promise<{ tree: string; conflicts: [] }> => ({
    tree: (await overruleWith(job, edits, before, after, tip)).tree,
    conflicts: [],
  });
  const { tip, reached } = await replay(store, { from, to, onto }, apply);
  if (reached === to) return tip;
  // They rewrote history. On a branch or a pull request their commits stay as they are, behind a merge.
  const { tree } = await overruleWith(job, edits, reached, to, tip);
  const identity = await identityOf(repo);
  return source === "editor"
    ? store.commit(tree, [tip], "Edit by hand", identity)
    : store.commit(
        tree,
        [tip, to],
        `Merge what was ${source === "branch" ? "committed on the" : "pushed to the"} ${source}`,
        identity,
      );
}
