import { messageOf } from "../../protocol/failure.ts";
import { pushAnswer } from "../features/forge/pull-request.ts";
import { exportBranch } from "../services/git/branch.ts";
import type { Job } from "../workspace/task-handle.ts";
import { guardWork } from "./outgoing.ts";

/** Moves the task's branch in the person's repository, and its pull request after a review. Returns what stood in the way, if anything. */
export async function publish(job: Job, commit: string): Promise<string | null> {
  const { journal } = job.engine;
  const { id: task, alias, branch, exported } = job.task;
  journal.append({ type: "export.started", task, commit });
  const error = await guardWork(job, commit).then(
    () =>
      exportBranch(job.store, job.repo, branch, commit, exported).then(
        () => null,
        (failure: unknown) => `${messageOf(failure)} \`pitwall land ${alias}\` still has the work.`,
      ),
    messageOf,
  );
  journal.append({ type: "export.finished", task, commit, error });
  return (await pushAnswer(job, commit)) ?? error;
}
