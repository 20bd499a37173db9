import type { NewEvent } from "../../protocol/events.ts";
import { messageOf } from "../../protocol/failure.ts";
import { lastLanding } from "../../protocol/landing.ts";
import { executionOf, isActive, isExploring, sessionOf, type Step, type Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { isGone } from "../services/git/checkout.ts";
import { hasMoved, type RecoveredMove, recoverMove } from "../services/git/move-checkout.ts";
import type { Journal } from "../services/journal/journal.ts";
import type { Job, Jobs } from "./job.ts";
import { removeBranch } from "./task-branch.ts";
import { finishUndo } from "./undo-landing.ts";

/**
 * At start-up, gives every intent an outcome and pauses what was running. Nothing is run again.
 * Returns what that did to the person's checkout, for them to be told.
 */
export async function recover(journal: Journal, scheduler: Jobs): Promise<string[]> {
  const { state } = journal;
  const notices: string[] = [];
  const unsettled = (task: Task): boolean => {
    const execution = executionOf(state, task);
    const cancelledMidTurn = task.state === "cancelled" && Boolean(sessionOf(state, task)?.calls.length);
    return (
      isActive(task.state) ||
      Boolean(task.intent ?? execution?.step ?? execution?.attached) ||
      cancelledMidTurn
    );
  };
  for (const task of Object.values(state.tasks).filter(unsettled)) {
    const job = scheduler.jobOf(task.id);
    const { step, attached } = job.execution;
    // First, so that a crash during recovery still finds the step that explains it.
    if (isActive(task.state))
      journal.append({ ...job.moved("paused", stoppedReason(job)), afterCrash: true });
    const dropsCalls = step?.kind === "tool" && !isExploring(job.session);
    if (step) journal.append(...outcomesOf(job, step));
    if (dropsCalls || task.state === "cancelled") job.agent.dropCalls("an earlier call was interrupted.");
    // A call may have waited for its answer beside one that ran, and both are over now.
    if (job.task.waitsFor === "approval" && dropsCalls && job.approvals.length === 0)
      journal.append(job.moved("paused", stoppedReason(job)));
    if (attached) {
      const message = job.message(
        "The developer was using your shell when pitwall's engine stopped, and may have changed files.",
      );
      journal.append({ type: "shell.detached", ...job.ids }, message);
    }
    notices.push(...(await settleRepository(job)));
  }
  // Last, so that the time since the crash does not count as a running task's.
  for (const { id: execution, task, requests = [] } of Object.values(state.executions))
    for (const { estimate: usage, ...request } of requests)
      journal.append({
        type: "gateway.finished",
        task,
        execution,
        ...request,
        error: "The engine stopped.",
        usage,
      });
  return notices;
}

export function stoppedReason({ root: task, execution: { step }, session }: Job): string {
  const during = {
    setup: "the set-up",
    model: "a reply",
    check: "the check",
    tool: isExploring(session) ? "a helper's work" : `\`${headline(step?.label ?? "", 60)}\``,
  };
  return `The engine stopped${step ? ` during ${during[step.kind]}` : ""}. \`pitwall resume ${task.alias}\` carries on.`;
}

function outcomesOf({ agent, journal, ids }: Job, step: Step): NewEvent[] {
  if (step.kind === "model" || step.kind === "tool") return agent.outcomesOf(step);
  const body = journal.blobs.put("The engine stopped.");
  const interrupted = { ...ids, outcome: "interrupted", exitCode: null, body } as const;
  return step.kind === "setup"
    ? [{ type: "setup.finished", ...interrupted }]
    : [{ type: "check.finished", ...interrupted, command: step.label }];
}

/** A ref has either moved or not, so the person's repository tells how the intent ended. */
async function settleRepository(job: Job): Promise<string[]> {
  const { task, repo, store, journal } = job;
  const { intent } = task;
  if (!intent) return [];
  // The next push looks at the remote, and knows this commit if it finds it there.
  if (intent.kind === "push") {
    journal.append({ type: "push.finished", task: task.id, error: "The engine stopped during the push." });
    return [];
  }
  const branch = "into" in intent ? intent.into : task.branch;
  const settled = isGone(repo.folder)
    ? `${repo.folder} is gone, so it is not known how far that got.`
    : await recoverMove(store, repo).catch(messageOf);
  if (intent.kind === "undo") return settleUndo(job, intent, settled);
  const moved = await repo.isAncestor(intent.commit, `refs/heads/${branch}`);
  const outcome = moved
    ? `It is finished: ${branch} has the work.`
    : `${stateAfter("landing", branch, settled)} To land it: pitwall land ${task.alias}`;
  const report = `The engine stopped while it landed ${task.alias}. ${outcome}`;
  if (intent.kind === "land") {
    journal.append(
      { type: "land.finished", task: task.id, error: moved ? null : report },
      { type: "task.held", task: task.id, reason: report },
    );
    if (moved) await removeBranch(job);
  } else {
    const error = moved ? null : `The engine stopped before ${branch} was moved.`;
    journal.append({ type: "export.finished", task: task.id, commit: intent.commit, error });
  }
  // An export moves files only when `land` brings the task's own branch up to date.
  return intent.kind === "land" || (settled !== null && typeof settled === "object") ? [report] : [];
}

async function settleUndo(
  job: Job,
  { into: branch, commit: target }: { into: string; commit: string },
  settled: RecoveredMove | string | null,
): Promise<string[]> {
  const { task, repo, journal } = job;
  const head = lastLanding(journal.state, task.project)?.landing.commit ?? null;
  const stopped = `The engine stopped while it took back ${task.alias}'s landing.`;
  if (await hasMoved(repo, { branch, head, target }))
    return [`${stopped} That is finished: ${branch} is as before it.`, ...(await finishUndo(job, target))];
  const error = `${stopped} ${stateAfter("undo", branch, settled)} To try again: pitwall land --undo`;
  journal.append({ type: "undo.finished", task: task.id, error });
  return [error];
}

function stateAfter(move: string, branch: string, settled: RecoveredMove | string | null): string {
  if (typeof settled === "string") return settled;
  if (settled?.outcome === "overtaken")
    return `Your files had moved and ${branch} had not. You have used git there since, so all stays as you left it: see \`git status\`.`;
  const kept = settled?.kept ?? [];
  const but =
    kept.length > 0 ? `, but for what you have changed since (${headline(kept.join(", "), 200)})` : "";
  return `The ${move} is rolled back: ${branch} and your files are as they were${but}.`;
}

/** Tells each running task's log, which keeps the jump out of its budget. */
export function recordJump(journal: Journal, ms: number): void {
  const running = Object.values(journal.state.tasks).filter(({ state }) => state === "running");
  journal.append(...running.map(({ id }): NewEvent => ({ type: "clock.jumped", task: id, ms })));
}
