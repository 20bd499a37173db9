import type { NewEvent } from "../../protocol/events.ts";
import { executionOf, sessionOf, type Step, type Task } from "../../protocol/state.ts";
import { isActive } from "../../protocol/task-states.ts";
import { headline } from "../../protocol/text.ts";
import { dropOpenCalls, finished } from "../agent/calls.ts";
import { billOfLostRequest } from "../budget/cost.ts";
import type { Engine } from "../engine.ts";
import { currentBranch } from "../repo/checkout.ts";
import type { Git } from "../repo/git.ts";
import type { Job } from "./job.ts";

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
async function settleRepository({ task, repo, engine }: Job): Promise<void> {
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
  if (intent.kind === "land") await finishLanding(repo, intent.into, intent.commit).catch(console.error);
  const moved = await repo.isAncestor(intent.commit, `refs/heads/${branch}`);
  const error = moved ? null : `The engine stopped before ${branch} was moved.`;
  engine.journal.append(
    intent.kind === "land"
      ? { type: "land.finished", task: task.id, error }
      : { type: "export.finished", task: task.id, commit: intent.commit, error },
  );
}

/** A landing moves the files and then the branch. Between the two, the work would look like the person's own changes. */
async function finishLanding(repo: Git, into: string, target: string): Promise<void> {
  if ((await currentBranch(repo)) !== into) return;
  const head = await repo.resolve("HEAD");
  if (head === target || (head !== null && !(await repo.isAncestor(head, target)))) return;
  const landing = await repo.changedFiles(head ?? (await repo.run(["mktree"])), target);
  const unmoved = new Set(await repo.list(["diff-index", "--cached", "-z", "--name-only", target]));
  if (landing.some((file) => unmoved.has(file))) return;
  await repo.run(["update-ref", "-m", "pitwall: land", "HEAD", target, head ?? ""]);
}
