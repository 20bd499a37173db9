import { Failure } from "../../../protocol/failure.ts";
import type { Git } from "./git.ts";
import { copyCommit, type Store } from "./store.ts";

/**
 * Puts a result on the task's branch in the person's repository, and never over anything of theirs.
 * `ours` is where pitwall last put it, which a rebase may leave behind.
 */
export async function exportBranch(
  store: Store,
  repo: Git,
  branch: string,
  commit: string,
  ours: string | null,
): Promise<void> {
  const ref = `refs/heads/${branch}`;
  const current = await repo.resolve(ref);
  if (current === commit) return;
  const worktrees = await repo.run(["worktree", "list", "--porcelain"]);
  if (worktrees.split("\n").includes(`branch ${ref}`)) {
    throw new Failure("failed", `${branch} is checked out, so it was not moved.`);
  }
  await copyCommit(store, repo, commit);
  if (current !== null && current !== ours && !(await repo.isAncestor(current, commit))) {
    throw new Failure("failed", `${branch} has commits of your own, so it was not moved.`);
  }
  await repo.run(["update-ref", "-m", "pitwall: result", ref, commit, current ?? ""]);
}
