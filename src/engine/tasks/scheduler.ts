import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../protocol/failure.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { isActive, isExploring } from "../../protocol/state.ts";
import { shorten } from "../../protocol/text.ts";
import { SandboxError } from "../../sandbox/sandbox.ts";
import { Mutex } from "../base/locks.ts";
import type { AgentRuntime } from "../runtimes/runtime.ts";
import { explainError } from "../services/errors.ts";
import type { Services } from "../services/services.ts";
import { BackendDown, type Sandboxes } from "../workspace/sandboxes.ts";
import { releaseBaseline } from "./checks/baseline.ts";
import { proposeEnvironment } from "./environment.ts";
import { Job, type JobParts, type Jobs, type TaskHooks } from "./job.ts";
import { KINDS } from "./kinds/table.ts";
import { advance } from "./lifecycle.ts";
import { wakeParent } from "./plans/coordinator.ts";
import { stoppedReason } from "./recovery.ts";

const BACKEND_POLL_MS = 1000;
const MAX_CAUSE_LENGTH = 400;
const MAX_LOST_SANDBOXES = 3;

/** A job's run of steps, from when its task is queued until it has come to rest. */
interface Run {
  /** Aborts the step in flight. */
  step: AbortController;
  /** Why the calls that are open after that step must not run. */
  dropCalls: string | null;
  /** How many sandboxes have been lost since the model last replied, and at which turn that was. */
  lost: { times: number; turn: number };
  /** Of the latest step, and of the whole run. */
  stepEnded: Promise<void>;
  ended: Promise<void>;
}

/** Owns the jobs, and advances each for as long as its task is queued or running. */
export class Scheduler implements Jobs {
  /** Held from choosing a new task's alias until the task is recorded. */
  readonly creation = new Mutex();
  private readonly parts: JobParts;
  private readonly byTask = new Map<string, Job>();
  private readonly runs = new Map<Job, Run>();
  private readonly holds = new Map<Job, Promise<void>>();

  constructor(
    services: Services,
    sandboxes: Sandboxes,
    runtime: AgentRuntime,
    readonly hooks: TaskHooks,
  ) {
    this.parts = { services, sandboxes, runtime, scheduler: this, proposeEnvironment, kinds: KINDS };
  }

  /** Those that this engine has touched. */
  get jobs(): Job[] {
    return [...this.byTask.values()];
  }

  /** A task that waits for the person counts while it has a shell, which the engine's exit would cost it. */
  get hasWork(): boolean {
    return this.jobs.some(
      ({ task, execution, workspace }) =>
        isActive(task.state) || execution.step !== null || (task.state === "waiting" && workspace.isOpen),
    );
  }

  jobOf(task: string): Job {
    const job = this.byTask.get(task) ?? new Job(this.parts, task);
    this.byTask.set(task, job);
    return job;
  }

  wake(job: Job): void {
    const { journal } = job;
    if (!isActive(job.task.state)) return;
    if (job.root.state === "paused") return journal.append(job.moved("paused", job.root.reason));
    wakeParent(job);
    // A plan needs no slot of its own.
    if (job.task.state === "queued" && (isCoordinating(job.task) || job.workspace.reclaimSlot()))
      journal.append(job.moved("running", null));
    if (this.runs.has(job)) return;
    const lost = { times: 0, turn: 0 };
    const ended = Promise.resolve();
    const run: Run = { step: new AbortController(), dropCalls: null, lost, stepEnded: ended, ended };
    this.runs.set(job, run);
    run.ended = this.run(job, run);
  }

  interrupt(job: Job, why: string): void {
    const run = this.runs.get(job);
    if (run && job.execution.step) run.dropCalls = why;
    else job.agent.dropCalls(why);
    run?.step.abort();
  }

  stopWaiting(job: Job): void {
    if (!job.execution.step) this.runs.get(job)?.step.abort();
  }

  holdSteps(job: Job): ReturnType<Jobs["holdSteps"]> {
    if (this.holds.has(job))
      throw new Failure(`${job.root.alias} is being handed over. Try again in a moment.`);
    let resolve = (): void => undefined;
    this.holds.set(job, new Promise((released) => (resolve = released)));
    const release = (): void => {
      this.holds.delete(job);
      resolve();
    };
    return { stepEnded: this.runs.get(job)?.stepEnded ?? Promise.resolve(), release };
  }

  async idle(job: Job): Promise<void> {
    await this.runs.get(job)?.ended;
  }

  /** Pauses what runs, saves every workspace and stops every sandbox. */
  async close(): Promise<void> {
    const closing = this.jobs.map(async (job) => {
      if (isActive(job.task.state)) job.journal.append(job.moved("paused", stoppedReason(job)));
      // A helper's call stays open, and it goes on when the task does.
      if (job.execution.step && !isExploring(job.session))
        this.interrupt(job, "an earlier call was interrupted.");
      else this.runs.get(job)?.step.abort();
      await this.idle(job);
      await job.agent.close();
      await releaseBaseline(job);
      await job.workspace.close(() => false);
    });
    await Promise.all(closing);
  }

  private async run(job: Job, run: Run): Promise<void> {
    do {
      while (isActive(job.task.state)) {
        await (this.holds.get(job) ?? (run.stepEnded = this.takeStep(job, run)));
      }
      await this.rest(job).catch((error: unknown) =>
        console.error(`Could not put ${job.task.alias} to rest:`, error),
      );
    } while (isActive(job.task.state));
    this.runs.delete(job);
  }

  private async takeStep(job: Job, run: Run): Promise<void> {
    const { signal } = (run.step = new AbortController());
    try {
      await this.step(job, signal);
    } catch (error) {
      if (!signal.aborted) await handleFailure(job, run, error);
    }
    if (run.dropCalls !== null) job.agent.dropCalls(run.dropCalls);
    run.dropCalls = null;
  }

  private async step(job: Job, signal: AbortSignal): Promise<void> {
    if (job.task.state === "running") {
      const { obstacle } = job;
      return obstacle ? job.pauseFor(obstacle) : advance(job, signal);
    }
    await job.workspace.queueForSlot(signal);
    job.kind.onAdmit?.(job);
    this.wake(job);
  }

  private async rest(job: Job): Promise<void> {
    job.agent.rest();
    job.retries.reset();
    if (job.task.state !== "waiting") await releaseBaseline(job);
    // Nobody comes back to a merged subtask, and a plan may have a hundred.
    const isMerged = job.kind.destination === "parent" && job.task.state === "done";
    await (isMerged ? job.workspace.discard() : job.workspace.rest());
    // The person's next message need not wait for another task's sandbox to stop.
    this.limitKeptSandboxes(job).catch((error: unknown) =>
      console.error("Could not stop a waiting shell:", error),
    );
    await job.memory.refresh(job.task, job.store);
  }

  /** As many waiting tasks as the pool has slots keep a sandbox outside it: those last worked on. */
  private async limitKeptSandboxes(latest: Job): Promise<void> {
    const keepsOne = ({ kind, task, workspace }: Job): boolean =>
      kind.whileWaiting === "keep" && task.state === "waiting" && workspace.isOpen;
    if (!keepsOne(latest)) return;
    const surplus = this.jobs
      .filter((job) => job !== latest && keepsOne(job))
      .sort((a, b) => b.task.updatedAt - a.task.updatedAt)
      .slice(latest.task.binding.maxAgents - 1);
    await Promise.all(surplus.map(({ workspace }) => workspace.close()));
  }
}

/** A step threw. The task waits for its backend, tries another sandbox, or pauses. */
async function handleFailure(job: Job, run: Run, error: unknown): Promise<void> {
  const { alias, binding, spent } = job.task;
  if (error instanceof BackendDown) {
    // The cause may be one that no waiting mends, such as a key that has left the ssh-agent.
    const cause = shorten(error.message.replace(/\s+/g, " "), MAX_CAUSE_LENGTH);
    job.hold(
      `Waiting for ${binding.sandbox.backend}, which has stopped answering. The workspace is kept. ${cause}`,
    );
    return sleep(BACKEND_POLL_MS, undefined, { signal: run.step.signal }).catch(() => undefined);
  }
  if (error instanceof SandboxError) {
    run.lost = { times: run.lost.turn === spent.turns ? run.lost.times + 1 : 1, turn: spent.turns };
    // The next step starts another sandbox on the same workspace.
    if (run.lost.times % MAX_LOST_SANDBOXES !== 0) return;
  }
  const expected = error instanceof Failure || error instanceof SandboxError;
  if (!expected) console.error(`A step of ${alias} failed:`, error);
  job.pauseFor(job.obstacle ?? (expected ? error.message : explainError(error, job.folders)));
  if (!(error instanceof Failure) || error instanceof SandboxError) job.brokeDownAt = job.journal.state.seq;
}
