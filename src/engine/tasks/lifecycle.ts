import path from "node:path";
import { baselineOf } from "../../protocol/state.ts";
import type { Package } from "../../protocol/values.ts";
import { BACKENDS } from "../../sandbox/registry.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { describeBaseline, REPAIR_ADVICE } from "../runtimes/environment.ts";
import { waitingReason } from "../workspace/approvals.ts";
import { runSetup } from "../workspace/setup.ts";
import { enterFolder, workspaceRoot } from "../workspace/shell-commands.ts";
import { surveyBaseline } from "./checks/baseline.ts";
import { failedTwiceAlike } from "./checks/verify.ts";
import { deliver } from "./delivery.ts";
import { checkAfterDrop, takeDrop } from "./incoming/drops.ts";
import { takeEdits } from "./incoming/edits.ts";
import { takeNewBase } from "./incoming/rebase.ts";
import type { Job } from "./job.ts";

/**
 * One step of a running task, from set-up to done. The scheduler calls this for as long as the task runs.
 *
 * Each step is chosen from journalled state alone and leaves its outcome there. So pausing, waiting
 * for an approval and restarting the engine are all the same thing: nobody calls this for a while.
 */
export async function advance(job: Job, signal: AbortSignal): Promise<void> {
  const own = job.kind.ownStep?.(job, signal);
  if (own) return own;
  const [approval] = job.approvals;
  if (approval) return job.waitFor("approval", waitingReason(approval));
  if (mayTakeIncoming(job)) return takeIncoming(job, signal);
  const recheck = checkAfterDrop(job, signal);
  if (recheck) return recheck;
  // What a plan's subtasks have built needs no agent, unless its check fails.
  if (!job.session && job.isSubmitted) return deliver(job, signal);
  await surveyBaseline(job);
  if (mayStartEarly(job)) return startEarly(job, signal);
  if (startsSlowly(job)) job.agent.probe();

  const sandbox = await job.workspace.open(signal);
  await untilUndisturbed(job, signal);

  const { task, execution, session, setup, kind, agent } = job;
  if (execution.workspace === "cloned" && setup !== null && !job.isSubmitted)
    return runSetup(job, sandbox, setup, kind.fixedEnvironment ? "" : `\n\n${REPAIR_ADVICE}`, signal);
  const isBetweenTurns = session && session.phase !== "closed" && session.calls.length === 0;
  if (isBetweenTurns && execution.checkFailures >= task.binding.checkAttempts) return giveUp(job, "");
  if (isBetweenTurns && failedTwiceAlike(job)) return giveUp(job, ", twice on the same files");
  if (isBetweenTurns && kind.hasFinished(job)) return kind.onFinish(job, signal);
  if (session?.calls.length && job.workspace.hasUnsavedRemoteChanges) return job.workspace.checkpointCalls();
  if (execution.cwd === null && job.root.package) await enterPackage(job.root.package, sandbox, signal);
  if (isBetweenTurns) tellBaseline(job);
  // What the person has changed in a second shell must be saved as theirs before the agent changes more.
  if (job.workspace.hasSecondShell) await job.workspace.checkpoint().catch(() => undefined);
  return agent.step(sandbox, signal);
}

async function enterPackage({ folder }: Package, sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  await enterFolder(sandbox.shell, path.posix.join(await workspaceRoot(sandbox), folder), signal);
}

/** Only when a request follows anyway, since the news is not worth a turn. */
function tellBaseline(job: Job): void {
  const { task, journal } = job;
  const baseline = baselineOf(task);
  if (baseline?.tell)
    journal.append({ type: "baseline.told", task: task.id }, job.message(describeBaseline(task, baseline)));
}

/**
 * A task's first request needs no sandbox, unless the agent must hear how a set-up went. It still waits until
 * a sandbox like its own has started, so that no reply is paid for where none can.
 */
function mayStartEarly(job: Job): boolean {
  const { session, execution, setup, sandboxes } = job;
  return !session && execution.workspace === "empty" && setup === null && sandboxes.hasStartedBefore(job);
}

/** Whether the first request has to wait for a set-up, or for an image that may need building. */
function startsSlowly({ session, execution, setup, task }: Job): boolean {
  const hasImage = Boolean(BACKENDS[task.binding.sandbox.backend]?.images);
  return !session && execution.workspace === "empty" && (setup !== null || hasImage);
}

async function startEarly({ workspace, agent }: Job, signal: AbortSignal): Promise<void> {
  const opening = workspace.open(signal);
  // Neither may outlive this step.
  for (const outcome of await Promise.allSettled([opening, agent.start(opening, signal)]))
    if (outcome.status === "rejected") throw outcome.reason;
}

/** Waits while the person holds the shell, or a landing runs its check. */
async function untilUndisturbed(job: Job, signal: AbortSignal): Promise<void> {
  await job.journal.until(() => !job.execution.attached && !job.execution.step, signal, job.task.id);
  signal.throwIfAborted();
}

function giveUp(job: Job, how: string): void {
  const [{ alias }, { checkFailures }] = [job.task, job.execution];
  job.stop(
    "failed",
    `The check failed ${checkFailures === 1 ? "once" : `${checkFailures} times`}${how}. The work is kept: see \`pitwall diff ${alias}\`, then \`pitwall say ${alias} …\` to go on.`,
  );
}

/**
 * Work from outside is queued in the journal and taken in between steps, so it never meets a command half-way.
 * The calls of a reply were written for the files as they were, so they go first.
 */
function mayTakeIncoming({ task, session, role }: Job): boolean {
  return Boolean(task.incoming?.length) && role === "coder" && !session?.calls.length;
}

async function takeIncoming(job: Job, signal: AbortSignal): Promise<void> {
  await untilUndisturbed(job, signal);
  const [incoming] = job.task.incoming ?? [];
  if (incoming?.kind === "base") await takeNewBase(job, incoming);
  if (incoming?.kind === "edits") await takeEdits(job, incoming);
  if (incoming?.kind === "drop") await takeDrop(job, incoming);
}
