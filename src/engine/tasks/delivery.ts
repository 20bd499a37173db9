import type { Execution } from "../../protocol/state.ts";
import { checksOf, verify } from "../checks/verify.ts";
import { weakenedTests } from "../checks/weakened-tests.ts";
import { mergeSubtask } from "../plans/merge-queue.ts";
import { adoptCommit } from "../repo/transfer.ts";
import { publish } from "./branch.ts";
import { commitWork } from "./commit-work.ts";
import type { Job } from "./job.ts";

/** One step on the way from "I am finished" to done: commit, check, branch. */
export async function deliver(job: Job, signal: AbortSignal): Promise<void> {
  const { task, execution } = job;
  const { candidate } = execution;
  const from = task.merging ?? task.head ?? task.base.commit;
  if (!candidate) await commitWork(job);
  else if (task.parent !== null) await mergeSubtask(job, candidate.commit, signal);
  else if (candidate.verdict === null && checksOf(job).length > 0)
    await verify(job, from, candidate.commit, signal);
  else await accept(job, from, candidate);
}

async function accept(
  job: Job,
  from: string,
  { commit, verdict }: NonNullable<Execution["candidate"]>,
): Promise<void> {
  const { task, store, engine } = job;
  if (commit !== (task.head ?? task.base.commit)) {
    const { control } = await job.workspace.open();
    // Only for the agent's sake: if the task is reopened, its clone shows the branch as it is.
    await adoptCommit(control, store, commit, task.base.commit).catch((error: unknown) =>
      console.error(error),
    );
  }
  const findings = await weakenedTests(store, from, commit);
  engine.journal.append(
    {
      type: "work.accepted",
      ...job.ids,
      commit,
      verified: verdict === "passed" && (task.plan?.entries.every(({ merged }) => merged) ?? true),
    },
    ...findings.map((finding) => job.finding(finding)),
  );
  const problem = await publish(job, commit);
  if (job.task.news.length === 0 && !job.task.incoming?.length)
    job.stop("done", problem && `${problem} \`pitwall land ${task.alias}\` still has the work.`);
}
