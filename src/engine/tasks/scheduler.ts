import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../protocol/failure.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { isActive } from "../../protocol/task-states.ts";
import { shorten } from "../../protocol/text.ts";
import { SandboxError } from "../../sandbox/sandbox.ts";
import { dropOpenCalls } from "../runtimes/builtin/calls.ts";
import { advance } from "../runtimes/builtin/loop.ts";
import type { Engine } from "../server/engine.ts";
import { explainError } from "../base/explain.ts";
import { coordinate } from "./plans/coordinator.ts";
import { BackendDown } from "../workspace/sandboxes.ts";
import { Job } from "../workspace/task-handle.ts";
import { obstacleTo } from "./obstacles.ts";
import { limitWaitingShells } from "./waiting-shells.ts";

const BACKEND_POLL_MS = 1000;
const MAX_CAUSE_LENGTH = 400;
const MAX_LOST_SANDBOXES = 3;

interface Drive {
  /** Aborts the step in flight. */
  step: AbortController;
  /** Why the calls that are open after that step must not run. */
  dropCalls: string | null;
  ended: Promise<void>;
}

/** Drives each job for as long as its task is queued or running. */
export class Scheduler {
  readonly #engine: Engine;
  readonly #jobs = new Map<string, Job>();
  readonly #drives = new Map<Job, Drive>();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** The jobs that this engine has touched. */
  get jobs(): Job[] {
    return [...this.#jobs.values()];
  }

  jobOf(task: string): Job {
    const job = this.#jobs.get(task) ?? new Job(this.#engine, task);
    this.#jobs.set(task, job);
    return job;
  }

  /** A plan that was waiting on this subtask looks again at what it can do. */
  reconsider({ task, root }: Job): void {
    if (task.parent === null || (root.state !== "waiting" && root.state !== "failed")) return;
    const parent = this.jobOf(root.id);
    this.#engine.journal.append(parent.moved("queued", null));
    this.wake(parent);
  }

  /** Call after a task may have become queued. */
  wake(job: Job): void {
    const { journal } = this.#engine;
    if (!isActive(job.task.state)) return;
    if (job.root.state === "paused") return journal.append(job.moved("paused", job.root.reason));
    this.reconsider(job);
    // A plan needs no slot of its own.
    if (job.task.state === "queued" && (isCoordinating(job.task) || job.workspace.reclaimSlot()))
      journal.append(job.moved("running", null));
    if (this.#drives.has(job)) return;
    const drive: Drive = { step: new AbortController(), dropCalls: null, ended: Promise.resolve() };
    this.#drives.set(job, drive);
    drive.ended = this.#drive(job, drive);
  }

  /** Stops the reply or command in flight, and gives the calls behind it a result without running them. */
  interrupt(job: Job, why: string): void {
    const drive = this.#drives.get(job);
    if (drive && job.execution.step) drive.dropCalls = why;
    else dropOpenCalls(job, why);
    drive?.step.abort();
  }

  /** Ends a wait, such as for a slot or a retry, but lets a reply or command in flight finish. */
  stopWaiting(job: Job): void {
    if (!job.execution.step) this.#drives.get(job)?.step.abort();
  }

  /** Resolves when the job's last step is over and its workspace has been put to rest. */
  async idle(job: Job): Promise<void> {
    await this.#drives.get(job)?.ended;
  }

  async #drive(job: Job, drive: Drive): Promise<void> {
    do {
      while (isActive(job.task.state)) {
        drive.step = new AbortController();
        await step(job, drive.step.signal);
        if (drive.dropCalls !== null) dropOpenCalls(job, drive.dropCalls);
        drive.dropCalls = null;
      }
      await rest(job).catch((error: unknown) =>
        console.error(`Could not put ${job.task.alias} to rest:`, error),
      );
    } while (isActive(job.task.state));
    this.#drives.delete(job);
  }
}

async function step(job: Job, signal: AbortSignal): Promise<void> {
  try {
    if (job.task.state === "running") {
      const obstacle = obstacleTo(job);
      if (obstacle) return job.pauseFor(obstacle);
      return await (isCoordinating(job.task) ? coordinate : advance)(job, signal);
    }
    await job.workspace.queueForSlot(signal);
    const { task, root, execution, engine } = job;
    // A subtask that had to queue starts from the branch as it is now.
    if (
      task.parent !== null &&
      execution.workspace === "empty" &&
      execution.checkpoint === null &&
      root.head !== null
    ) {
      engine.journal.append({ type: "task.rebased", task: task.id, onto: root.head });
    }
    engine.scheduler.wake(job);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof BackendDown) {
      // The cause may be one that no waiting mends, such as a key that has left the ssh-agent.
      const cause = shorten(error.message.replace(/\s+/g, " "), MAX_CAUSE_LENGTH);
      job.hold(
        `Waiting for ${job.task.binding.sandbox.backend}, which has stopped answering. The workspace is kept. ${cause}`,
      );
      return sleep(BACKEND_POLL_MS, undefined, { signal }).catch(() => undefined);
    }
    // The next step starts another sandbox on the same workspace.
    if (error instanceof SandboxError && ++job.setbacks.lostSandboxes < MAX_LOST_SANDBOXES) return;
    job.setbacks.lostSandboxes = 0;
    const expected = error instanceof Failure || error instanceof SandboxError;
    if (!expected) console.error(`A step of ${job.task.alias} failed:`, error);
    job.pauseFor(obstacleTo(job) ?? (expected ? error.message : explainError(error, job.engine.folders)));
  }
}

async function rest(job: Job): Promise<void> {
  job.forgetTranscript();
  job.retries.reset();
  // Nobody comes back to a merged subtask, and a plan may have a hundred.
  await (job.task.parent !== null && job.task.state === "done"
    ? job.workspace.discard()
    : job.workspace.rest());
  // The person's next message need not wait for another task's sandbox to stop.
  limitWaitingShells(job).catch((error: unknown) => console.error("Could not stop a waiting shell:", error));
  await job.engine.memory.refresh(job.task, job.store);
}
