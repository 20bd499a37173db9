import { deliver } from "../../tasks/delivery.ts";
import { askAboutPlan, hasImportedPlan } from "../../tasks/plans/imported.ts";
import { remindOfPlan, reviewPlan } from "../../tasks/plans/proposal.ts";
import { mayTakeIncoming, takeIncoming } from "../../tasks/sync/take.ts";
import { waitingReason } from "../../workspace/approvals.ts";
import { hasHandedIn } from "../../workspace/handed-in.ts";
import { runSetup } from "../../workspace/setup.ts";
import type { Job } from "../../workspace/task-handle.ts";
import { answerCall } from "./calls.ts";
import { isOutdated } from "./context/agent-version.ts";
import { summarise } from "./context/compaction.ts";
import { mayHaveHeadStart, takeHeadStart } from "./head-start.ts";
import { serverTools } from "./mcp/definitions.ts";
import { closing, startSession } from "./sessions.ts";
import { announceNewSkills, needsSkillNews } from "./skills/listing.ts";
import { correctCourse } from "./stuck.ts";
import { takeTurn } from "./turn.ts";

/**
 * The agent loop, one step at a time. The scheduler calls this for as long as the task is running.
 *
 * Each step is chosen from journalled state alone and leaves its outcome there. So pausing, waiting
 * for an approval and restarting the engine are all the same thing: nobody calls this for a while.
 */
export async function advance(job: Job, signal: AbortSignal): Promise<void> {
  const { journal } = job.engine;
  const [approval] = job.approvals;
  if (approval) return job.waitFor("approval", waitingReason(approval));
  if (hasImportedPlan(job)) return journal.append(askAboutPlan(job));
  if (mayTakeIncoming(job)) return takeIncoming(job, signal);
  // What a plan's subtasks have built needs no agent, unless its check fails.
  if (!job.session && hasHandedIn(job)) return deliver(job, signal);
  if (mayHaveHeadStart(job)) return takeHeadStart(job, signal);

  const sandbox = await job.workspace.open(signal);
  await journal.until(() => !job.execution.attached && !job.execution.step, signal);
  signal.throwIfAborted();

  const { task, execution, session, setup } = job;
  const call = session?.calls[0];
  const trouble = !call && task.binding.stuckDetection && job.course.takeTrouble();

  if (execution.workspace === "cloned" && setup !== null && !hasHandedIn(job)) {
    await runSetup(job, sandbox, setup, signal);
  } else if (!session || session.phase === "closed") {
    await startSession(job, session, await serverTools(job, sandbox, signal));
  } else if (call && job.workspace.holdsOnlyCopy) {
    await job.workspace.bringBack();
  } else if (call) {
    await answerCall(job, call, { sandbox, signal, check: task.check, job });
  } else if (execution.checkFailures >= task.binding.checkAttempts) {
    job.stop("failed", giveUpReason(job));
  } else if (task.plan?.stage === "proposed") {
    await reviewPlan(job, task.plan, signal);
  } else if (session.final && task.news.length === 0) {
    await afterLastWords(job, signal);
  } else if (trouble) {
    await correctCourse(job, trouble);
  } else if (session.phase !== "working") {
    await summarise(job, session, signal);
  } else if (journal.blobs.isPruned(session.id)) {
    journal.append(closing(job, "cache-cold"));
  } else if (isOutdated(job.transcript.version, task.binding.model, job.role)) {
    journal.append(closing(job, "model-changed"));
  } else if (needsSkillNews(job)) {
    await announceNewSkills(job, session);
  } else {
    await takeTurn(job, session, signal);
  }
}

async function afterLastWords(job: Job, signal: AbortSignal): Promise<void> {
  const { mode, finishing } = job.task;
  if (job.role === "initializer") remindOfPlan(job);
  else if (mode === "question") job.stop("done", null);
  else if (mode === "pairing" && !finishing)
    job.waitFor("turn", "Your turn. Reply, or finish to commit and check.");
  else await deliver(job, signal);
}

function giveUpReason({ task, execution }: Job): string {
  const times = execution.checkFailures === 1 ? "once" : `${execution.checkFailures} times`;
  return `The check failed ${times}. The work is kept: see \`pitwall diff ${task.alias}\`, then \`pitwall say ${task.alias} …\` to go on.`;
}
