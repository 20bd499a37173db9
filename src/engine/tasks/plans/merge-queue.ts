import { someOf } from "../../../protocol/text.ts";
import { checksOf, verify } from "../checks/verify.ts";
import { weakenedTests } from "../checks/weakened-tests.ts";
import { fileList } from "../../runtimes/builtin/context/opening.ts";
import { noteMerged, withoutMarkers } from "../sync/merges.ts";
import { type Merged, mergeTrees } from "../../services/git/merge.ts";
import { readableCommit } from "../../services/git/readable.ts";
import { applyChange } from "../../services/git/replay.ts";
import { commitTree, handBack } from "../commit-work.ts";
import { inTurn, isTaken } from "../../base/locks.ts";
import type { Job } from "../../workspace/task-handle.ts";
import { prepareWork } from "../outgoing.ts";

/** Puts a subtask's result on the task's branch, one at a time, and only if every check passes there. */
export function mergeSubtask(job: Job, work: string, signal: AbortSignal): Promise<void> {
  let isWaiting = true;
  if (isTaken(`merge ${job.root.id}`)) job.hold("Waiting for its turn in the merge queue.");
  const merging = inTurn(`merge ${job.root.id}`, () => {
    isWaiting = false;
    signal.throwIfAborted();
    job.hold(null);
    return merge(job, work, signal);
  });
  // A subtask that is stopped leaves the queue at once, and not after the checks ahead of it.
  const left = new Promise<void>((resolve) => signal.addEventListener("abort", () => isWaiting && resolve()));
  return Promise.race([merging, left]);
}

async function merge(job: Job, work: string, signal: AbortSignal): Promise<void> {
  const { task, root, store } = job;
  const head = root.head ?? root.base.commit;
  const hasMoved = head !== task.base.commit;
  const merged = hasMoved ? await mergeWork(job, head, work) : null;
  const { tree, conflicts } = merged ?? {
    tree: await store.run(["rev-parse", `${work}^{tree}`]),
    conflicts: [],
  };
  /** The agent must see what the check saw, so its workspace moves onto the branch. */
  const moveOnto = (news: string, ...findings: string[]): Promise<void> =>
    job.workspace.reset(tree, head, (reset) => [
      { type: "task.rebased", task: task.id, onto: head },
      { ...reset, conflicts },
      job.notice(news),
      ...findings.map((finding) => job.finding(finding)),
    ]);
  if (merged && conflicts.length > 0) {
    const others = "work that other subtasks have merged";
    const whole = await withoutMarkers(job, merged);
    if (whole.length === 0) return moveOnto(conflictNews(others, conflicts));
    // Agents wrote both sides, so this one can make its change again.
    const marked = conflicts.filter((file) => !whole.includes(file));
    return moveOnto(
      `git cannot merge these files with ${others}. Your workspace now has only their version. Make your change again on top of it, and keep theirs:\n${fileList(whole)}\n\n${marked.length > 0 ? conflictNews(others, marked) : "Then finish again."}`,
      `Another subtask changed ${someOf(whole)} too, which git cannot merge. The agent was asked to make its change again on that version.`,
    );
  }

  // One commit, so that the branch holds no state that was not checked.
  const joined = await commitTree(job, tree, [head]);
  // Another subtask may have put these files under a filter.
  const { commit, faults } = await prepareWork(job, joined, () => Promise.resolve(joined), [head]);
  if (faults.length > 0) {
    await moveOnto(
      "Your workspace now holds what other subtasks have merged too, with your changes uncommitted.",
    );
    return handBack(job, faults);
  }
  await store.keep(root.id, "results", commit);
  const outcome = checksOf(job).length > 0 ? await verify(job, head, commit, signal) : "passed";
  if (outcome === "failed" && hasMoved) {
    await moveOnto(
      "That check ran on your work together with what other subtasks have merged. Your workspace now holds both, with your changes uncommitted.",
    );
  }
  if (outcome !== "passed") return;

  const findings = await weakenedTests(store, head, commit);
  // A pause or an instruction that came during the check goes first.
  if (job.task.state !== "running" || job.task.news.some(({ kind }) => kind === "instruction")) return;
  job.stop(
    "done",
    null,
    { type: "subtask.merged", task: root.id, child: task.id, commit },
    { type: "work.accepted", ...job.ids, commit: work, verified: true },
    ...findings.map((finding) => job.finding(finding)),
  );
}

/** Two versions of an encrypted file or a pointer always conflict, where what the agents wrote may not. */
async function mergeWork(job: Job, head: string, work: string): Promise<Merged> {
  const { store, task } = job;
  const merged = await mergeTrees(store, task.base.commit, head, work);
  await noteMerged(job, [head, work], merged, []);
  if (merged.conflicts.length === 0) return merged;
  const readable = (commit: string): Promise<string> => readableCommit(store, commit);
  const [from, to, onto] = await Promise.all([readable(task.base.commit), readable(work), readable(head)]);
  return onto === head ? merged : applyChange(store, from, to, onto);
}

export function conflictNews(others: string, files: string[]): string {
  return `Your work conflicts with ${others}. Your workspace now holds both, uncommitted, with git's conflict markers in:\n${fileList(files)}\n\nResolve each so that both sides' intent holds, then finish again.`;
}
