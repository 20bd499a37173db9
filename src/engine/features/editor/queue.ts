import { Failure } from "../../../protocol/failure.ts";
import type { Actor } from "../../../protocol/values.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { describeLeaks } from "../../services/secrets/scan.ts";
import type { Job } from "../../tasks/job.ts";
import { leaksInEdits } from "../../tasks/outgoing.ts";
import { withWorktree } from "./follow.ts";

/** Commits the person's edits in their worktree, which changes no file there, and queues their commits for the agent. */
export function queueWorktree(job: Job, by: Actor): Promise<void> {
  return withWorktree(job, async (worktree) => {
    if (!worktree.exists || (await worktree.upheaval()) !== null || !(await worktree.hasUnsent())) return;
    const { task, store, repo, journal } = job;
    const [from, head, tree] = await Promise.all([
      worktree.agreed(),
      worktree.run(["rev-parse", "HEAD"]),
      worktree.files(),
    ]);
    const isCommitted = tree === (await store.resolve(`${head}^{tree}`));
    const to = isCommitted ? head : await store.commit(tree, [head], "Edit by hand", await identityOf(repo));
    const leaks = await leaksInEdits(job, from, to);
    if (leaks.length > 0) {
      const undo =
        head === from
          ? ""
          : `Undo your commits there with \`git reset ${from.slice(0, 12)}\`, which keeps the files. `;
      throw new Failure(
        "failed",
        `Your edits in ${worktree.folder} hold ${describeLeaks(leaks)}. Nothing was sent. ${undo}Take the secret out, then try again. If it is no secret, commit it in your own repository.`,
      );
    }
    await worktree.run(["reset", "--quiet", to]);
    if ((await store.changedFiles(from, to)).length > 0) {
      for (const commit of [from, to]) await store.keep(task.id, "edits", commit);
      const incoming = { kind: "edits", source: "editor", from, to } as const;
      journal.append({ type: "incoming.queued", task: task.id, incoming, by });
    }
    // Last: after a crash just before this, the same edits are sent again, which changes nothing.
    await worktree.agreeOn(to);
  });
}
