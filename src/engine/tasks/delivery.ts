import type { NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import type { Actor } from "../../protocol/values.ts";
import { acceptedBy } from "./checks/recorded.ts";
import { checksOf, verify } from "./checks/verify.ts";
import { weakenedTests } from "./checks/weakened-tests.ts";
import { mergeSubtask } from "./plans/merge-queue.ts";
import { adoptCommit } from "../services/git/transfer.ts";
import { publish } from "./branch.ts";
import { commitWork } from "./commit-work.ts";
import type { Job } from "../workspace/task-handle.ts";
import { stopUnfinished } from "./unfinished.ts";

/** One step on the way from "I am finished" to done: commit, check, branch. */
export async function deliver(job: Job, signal: AbortSignal): Promise<void> {
  const { task, execution } = job;
  const { candidate } = execution;
  const from = task.merging ?? task.head ?? task.base.commit;
  if (!candidate) return commitWork(job);
  const { commit, verdict } = candidate;
  if (verdict === null && (await stopUnfinished(job, commit))) return;
  if (task.parent !== null) await mergeSubtask(job, commit, signal);
  else if (verdict === null && checksOf(job).length > 0) await verify(job, from, commit, signal);
  else await accept(job, from, commit);
}

async function accept(job: Job, from: string, commit: string): Promise<void> {
  const { task, store, engine } = job;
  if (commit !== (task.head ?? task.base.commit)) {
    const { control } = await job.workspace.open();
    // Only for the agent's sake: if the task is reopened, its clone shows the branch as it is.
    await adoptCommit(control, store, commit, task.base.commit).catch((error: unknown) =>
      console.error(error),
    );
  }
  const findings = await weakenedTests(store, from, commit);
  const isWhole = task.plan?.entries.every(({ merged }) => merged) ?? true;
  const checkPassed = isWhole && job.execution.candidate?.verdict === "passed";
  engine.journal.append(
    {
      type: "work.accepted",
      ...job.ids,
      commit,
      verified: checkPassed && job.task.changedTests === null,
      checkPassed,
    },
    ...findings.map((finding) => job.finding(finding)),
  );
  const problem = await publish(job, commit);
  if (job.task.news.length === 0 && !job.task.incoming?.length) job.stop("done", problem);
}

/** The check passed on the whole of a done task's work, with its tests as they are now. */
export function hasPassed({ task, engine }: Job): boolean {
  return engine.journal.eventsOfType(task.id, "work.accepted").at(-1)?.checkPassed === true;
}

/** The event by which the person accepts a done task's changed tests. `seen` is the commit that they looked at. */
export function acceptTests(job: Job, by: Actor, seen?: string): NewEvent {
  const { id: task, alias, state, head, changedTests } = job.task;
  if (changedTests === null) throw new Failure("failed", `${alias} has no changed tests that wait for you.`);
  if (state !== "done" || head === null)
    throw new Failure("failed", `${alias} is ${state}. Accept its changed tests when it is done.`);
  if ((seen !== undefined && seen !== head) || job.task.incoming?.length)
    throw new Failure("failed", `${alias}'s work has changed since. Look again: pitwall diff ${alias}`);
  return {
    type: "tests.accepted",
    task,
    commit: acceptedBy(job, "passed") ?? head,
    verified: hasPassed(job),
    by,
  };
}
