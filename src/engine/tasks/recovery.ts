import type { NewEvent } from "../../protocol/events.ts";
import { messageOf } from "../../protocol/failure.ts";
import { executionOf, sessionOf, type Step, type Task } from "../../protocol/state.ts";
import { isActive } from "../../protocol/task-states.ts";
import { headline } from "../../protocol/text.ts";
import { dropOpenCalls, finished } from "../runtimes/builtin/calls.ts";
import { billOfLostRequest } from "../runtimes/builtin/cost.ts";
import type { Engine } from "../server/engine.ts";
import { isGone } from "../services/git/checkout.ts";
import { type Settled, settleMove } from "../services/git/move-checkout.ts";
import type { Job } from "../workspace/task-handle.ts";

const INTERRUPTED =
  "The call was interrupted, outcome unknown: pitwall's engine stopped while it ran. It has not been run again. Look at what it did before you repeat it.";

/** At start-up, gives every intent an outcome and pauses what was running. Nothing is run again. */
export async function recover(engine: Engine): Promise<void> {
  const { state } = engine.journal;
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
    const job = engine.scheduler.jobOf(task.id);
    const { step, attached } = job.execution;
    // First, so that a crash during recovery still finds the step that explains it.
    if (isActive(task.state))
      engine.journal.append({ ...job.moved("paused", stoppedReason(job)), afterCrash: true });
    if (step) engine.journal.append(outcomeOf(job, step));
    if (step?.kind === "tool" || task.state === "cancelled")
      dropOpenCalls(job, "an earlier call was interrupted.");
    if (attached) {
      const news = job.notice(
        "The developer was using your shell when pitwall's engine stopped, and may have changed files.",
      );
      engine.journal.append({ type: "shell.detached", ...job.ids }, news);
    }
    await settleRepository(job);
  }
}

export function stoppedReason({ root: task, execution: { step } }: Job): string {
  const during = {
    setup: "the set-up",
    model: "a reply",
    check: "the check",
    tool: `\`${headline(step?.label ?? "", 60)}\``,
  };
  return `The engine stopped${step ? ` during ${during[step.kind]}` : ""}. \`pitwall resume ${task.alias}\` carries on.`;
}

function outcomeOf(job: Job, step: Step): NewEvent {
  const { blobs } = job.engine.journal;
  const stopped = "The engine stopped.";
  const call = job.session?.calls[0];
  if (step.kind === "tool" && call) return finished(job, call, INTERRUPTED, true);
  if (step.kind === "setup")
    return {
      type: "setup.finished",
      ...job.ids,
      outcome: "interrupted",
      exitCode: null,
      body: blobs.put(stopped),
    };
  if (step.kind === "check") {
    return {
      type: "check.finished",
      ...job.ids,
      command: step.label,
      outcome: "interrupted",
      exitCode: null,
      body: blobs.put(stopped),
    };
  }
  return { type: "model.failed", ...job.sessionIds, error: stopped, usage: billOfLostRequest(job) };
}

/** A ref has either moved or not, so the person's repository tells how the intent ended. */
async function settleRepository(job: Job): Promise<void> {
  const { task, repo, store, engine } = job;
  const { intent } = task;
  if (!intent) return;
  // The next push looks at the remote, and knows this commit if it finds it there.
  if (intent.kind === "push")
    return engine.journal.append({
      type: "push.finished",
      task: task.id,
      error: "The engine stopped during the push.",
    });
  const branch = intent.kind === "land" ? intent.into : task.branch;
  const settled = isGone(repo.folder)
    ? `${repo.folder} is gone, so it is not known how far that got.`
    : await settleMove(store, repo).catch(messageOf);
  const moved = await repo.isAncestor(intent.commit, `refs/heads/${branch}`);
  const outcome = moved ? `It is finished: ${branch} has the work.` : stateAfter(job, branch, settled);
  const report = `The engine stopped while it landed ${task.alias}. ${outcome}`;
  if (intent.kind === "land") {
    engine.journal.append(
      { type: "land.finished", task: task.id, error: moved ? null : report },
      { type: "task.held", task: task.id, reason: report },
    );
  } else {
    const error = moved ? null : `The engine stopped before ${branch} was moved.`;
    engine.journal.append({ type: "export.finished", task: task.id, commit: intent.commit, error });
  }
  // An export moves files only when `land` brings the task's own branch up to date.
  if (intent.kind === "land" || (settled !== null && typeof settled === "object"))
    untold.set(engine, [...(untold.get(engine) ?? []), report]);
}

function stateAfter({ task }: Job, branch: string, settled: Settled | string | null): string {
  const again = `To land it: pitwall land ${task.alias}`;
  if (typeof settled === "string") return `${settled} ${again}`;
  if (settled?.outcome === "overtaken")
    return `Your files had moved and ${branch} had not. You have used git there since, so all stays as you left it: see \`git status\`. ${again}`;
  const kept = settled?.kept ?? [];
  const but =
    kept.length > 0 ? `, but for what you have changed since (${headline(kept.join(", "), 200)})` : "";
  return `The landing is rolled back: ${branch} and your files are as they were${but}. ${again}`;
}

const untold = new WeakMap<Engine, string[]>();

/** What recovery did to the person's checkout, for the first of them who connects. */
export function takeRecoveryNotices(engine: Engine): string[] {
  const notices = untold.get(engine) ?? [];
  untold.delete(engine);
  return notices;
}
