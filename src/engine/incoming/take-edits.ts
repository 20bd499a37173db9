import type { Incoming } from "../../protocol/branches.ts";
import { weakenedTests } from "../checks/weakened-tests.ts";
import { fileList } from "../context/opening.ts";
import { quoted } from "../context/quote.ts";
import { cutMiddle } from "../context/size.ts";
import { identityOf } from "../repo/checkout.ts";
import { overrule } from "../repo/overrule.ts";
import { replay } from "../repo/replay.ts";
import { commitSoFar } from "../tasks/commit-work.ts";
import type { Job } from "../tasks/job.ts";

type Edits = Extract<Incoming, { kind: "edits" }>;

const MAX_PATCH_LENGTH = 6000;

const OPENINGS = {
  editor: "The developer changed these files in their own editor",
  "pull request": "Someone pushed commits to the pull request, which change these files",
};

/** Puts a person's commits on top of the agent's work so far. Where both changed the same lines, the person's stay. */
export async function takeEdits(job: Job, edits: Edits): Promise<void> {
  const { store } = job;
  const files = await job.workspace.checkpoint();
  const { task, execution } = job;
  const { conflicts } = execution;
  const old = task.head ?? task.base.commit;
  const committed = await commitSoFar(job, files);
  const { tree, overruled } = await overrule(store, edits.from, edits.to, files);
  // In the middle of a merge there is no commit to build on, so the edits join the uncommitted files.
  const head = committed && (await withCommits(job, edits, committed));
  if (head) await store.keep(task.id, "results", head);
  // A sync may have brought a still newer base in the meantime.
  const { merged } = edits;
  const hasMerged =
    head && merged && (await store.isAncestor(merged, head)) && !(await store.isAncestor(merged, old));

  const findings = committed ? await weakenedTests(store, old, committed) : [];
  const [changed, patch] = await Promise.all([store.changedFiles(files, tree), store.patch(files, tree)]);
  const news = [
    `${OPENINGS[edits.source]}. Your workspace has the changes. Keep them unless the developer says otherwise:\n${quoted(fileList(changed))}`,
    overruled.length > 0 &&
      `You had changed the same lines in these, and theirs replaced yours. Build on their version:\n${quoted(fileList(overruled))}`,
    `The difference:\n${quoted(cutMiddle(patch, MAX_PATCH_LENGTH, "read the files for the rest"))}`,
  ];
  await job.workspace.reset(head ? `${head}^{tree}` : tree, head ?? old, (reset) => [
    { type: "incoming.taken", task: task.id, incoming: edits, head: head ?? task.head },
    ...(hasMerged ? [{ type: "task.merging", task: task.id, commit: merged } as const] : []),
    { ...reset, conflicts },
    ...findings.map((finding) => job.finding(finding)),
    ...(changed.length > 0 ? [job.notice(news.filter(Boolean).join("\n\n"))] : []),
  ]);
}

async function withCommits({ store, repo }: Job, { source, from, to }: Edits, onto: string): Promise<string> {
  const apply = async (
    _: unknown,
    before: string,
    after: string,
    tip: string,
  ): Promise<{ tree: string; conflicts: [] }> => ({
    tree: (await overrule(store, before, after, tip)).tree,
    conflicts: [],
  });
  const { tip, reached } = await replay(store, { from, to, onto }, apply);
  if (reached === to) return tip;
  // They rewrote history. On a pull request their commits stay as they are, behind a merge.
  const { tree } = await overrule(store, reached, to, tip);
  const identity = await identityOf(repo);
  return source === "editor"
    ? store.commit(tree, [tip], "Edit by hand", identity)
    : store.commit(tree, [tip, to], "Merge what was pushed to the pull request", identity);
}
