import { isOpen } from "../../protocol/evals.ts";
import type { NewEvent } from "../../protocol/events.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { isFinished } from "../../protocol/state.ts";
import type { MemoryNeed } from "../../sandbox/memory.ts";
import type { Slot } from "../../sandbox/pool.ts";
import { type Sandbox, SandboxError } from "../../sandbox/sandbox.ts";
import { Mutex } from "../base/locks.ts";
import { copyIncludedFiles } from "../services/environment/included-files.ts";
import { ENGINE_IDENTITY } from "../services/git/git.ts";
import {
  updateClone,
  ensureClone,
  lastCheckpoint,
  takeCheckpoint,
  unsavedCalls,
  workOutside,
} from "./clone.ts";
import { removeOthersSignIns, signInOf } from "./sign-in.ts";
import type { TaskHandle } from "./task-handle.ts";

/** How long a task that waits for the person keeps its shell while others queue. */
const WAITING_GRACE_MS = 30_000;

/** A task's workspace, with the sandbox and the pool slot that it holds from time to time. */
export class Workspace {
  /** The agent's shell was replaced, and the agent has not been told. */
  shellLost = false;
  /** The file that each call has named since the checkpoint at `since`. Null once others may have changed. */
  edits: { since: number; files: string[] } | null = null;
  /** The person has a shell of their own in the sandbox. */
  hasSecondShell = false;
  /** How many checkpoints have found changed files. */
  changes = 0;
  /** Resolves when the checkpoints that have been asked for so far are taken, or have failed. */
  saved: Promise<unknown> = Promise.resolve();
  /** Starting, checkpointing and stopping happen one at a time. */
  readonly lock = new Mutex();
  private slot: Slot | undefined;
  private sandbox: Sandbox | undefined;
  /** The one that the sandbox has mounted. */
  private signIn: string | undefined;
  private isRemote = false;
  private visitors = 0;
  /** A call that may have changed files has run since the last turn. */
  private touched = false;
  /** A turn's checkpoint was cut off by the end of an engine or a sandbox. */
  private owesCheckpoint = false;

  constructor(private readonly handle: TaskHandle) {}

  get isOpen(): boolean {
    return this.sandbox !== undefined;
  }

  /** Unlike `open`, this never starts one. */
  get running(): Sandbox | undefined {
    return this.sandbox;
  }

  /** A call has changed files that are only on another machine. */
  get hasUnsavedRemoteChanges(): boolean {
    return this.touched && this.isRemote;
  }

  /** A call is about to change this file alone, or (null) any. */
  willChange(file: string | null): void {
    this.touched = true;
    if (file === null) this.edits = null;
    else this.edits?.files.push(file);
  }

  /**
   * Saves what calls have changed, and where their files are known, looks at no other. The next step waits for it,
   * and a failure shows when the work is committed.
   */
  async checkpointCalls(): Promise<void> {
    if (!this.touched) return;
    this.touched = false;
    await (this.saved = this.lock.run(() => this.save("edited")).catch(() => undefined));
  }

  async queueForSlot(signal: AbortSignal): Promise<void> {
    const { sandboxes, journal, task, root } = this.handle;
    const show = (reason: string | null): void => {
      const { state, reason: shown } = this.handle.task;
      if (state === "queued" && reason !== shown)
        journal.append({ type: "task.held", task: task.id, reason });
    };
    const slot = await sandboxes.pool.acquire(
      task.binding.maxAgents,
      signal,
      root.id,
      this.memoryNeed(),
      show,
    );
    this.slot?.release();
    this.slot = slot;
  }

  /** Queues for a further slot, and holds it while `work` uses a sandbox of its own. */
  async inExtraSlot<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const { sandboxes, task, root } = this.handle;
    const slot = await sandboxes.pool.acquire(task.binding.maxAgents, signal, root.id, this.memoryNeed());
    slot.started();
    return work().finally(() => slot.release());
  }

  /**
   * Whether one more sandbox like this task's can start now without keeping a task waiting. A yes sets its memory
   * aside for half a minute, so ask just before starting it.
   */
  async hasRoomForExtraSandbox(): Promise<boolean> {
    const need = this.memoryNeed();
    return !need || this.handle.sandboxes.pool.admitExtra(need);
  }

  /** Known without asking the backend, which would delay the first task. */
  private memoryNeed(): MemoryNeed | undefined {
    const { sandboxes, task } = this.handle;
    const { sandbox } = task.binding;
    if (sandbox.backend !== "docker") return undefined;
    return {
      machine: sandbox.dockerHost ?? sandbox.hostEnv.DOCKER_HOST ?? sandbox.hostEnv.DOCKER_CONTEXT ?? "",
      quotaBytes: sandbox.memoryBytes,
      measure: async () => (await sandboxes.backend(sandbox)).freeMemory?.() ?? null,
    };
  }

  /** True when the workspace holds a slot, which is then no longer on offer to others. */
  reclaimSlot(): boolean {
    // A pairing task has kept its sandbox without one, and the person who answers it does not queue.
    if (this.sandbox && !this.slot) {
      this.slot = this.handle.sandboxes.pool.acquireNow(this.handle.root.id, this.memoryNeed());
      this.slot.started();
    }
    this.slot?.unpark();
    return this.slot !== undefined;
  }

  /** The running sandbox, with the clone in it. Starts it if need be. */
  open(signal?: AbortSignal): Promise<Sandbox> {
    return this.lock.run(async () => {
      const sandbox = await this.ready(signal);
      // Or the turn's files would be saved with the next one's, and a rewind to it would lack them.
      if (this.owesCheckpoint) await this.save().catch(() => undefined);
      return sandbox;
    });
  }

  /** Keeps the sandbox open for the person, whatever the task's state, until `leave` is called. */
  async visit(): Promise<{ sandbox: Sandbox; leave: () => Promise<void> }> {
    this.visitors++;
    this.slot?.unpark();
    const leave = (): Promise<void> => {
      this.visitors--;
      return this.rest();
    };
    try {
      return { sandbox: await this.open(), leave };
    } catch (error) {
      await leave();
      throw error;
    }
  }

  /** A commit in the store with the files as they are now. */
  checkpoint(): Promise<string> {
    const saving = this.lock.run(() => this.save());
    this.saved = saving.catch(() => undefined);
    return saving;
  }

  /** For the person to look at: with no sandbox to be had, the last one that was taken will do. */
  async latestCheckpoint(): Promise<string> {
    try {
      return await this.checkpoint();
    } catch (error) {
      if (!(error instanceof SandboxError)) throw error;
      return lastCheckpoint(this.handle);
    } finally {
      await this.rest();
    }
  }

  /** Records that the files are to become `tree`, on top of `head`. That is done when the sandbox is next used. */
  reset(
    tree: string,
    head: string,
    events: (reset: Extract<NewEvent, { type: "workspace.reset" }>) => NewEvent[],
  ): Promise<void> {
    return this.lock.run(async () => {
      const { store, task, journal } = this.handle;
      const commit = await store.commit(tree, [head], "Checkpoint", ENGINE_IDENTITY);
      await store.keep(task.id, "checkpoints", commit);
      journal.append(
        ...events({ type: "workspace.reset", ...this.handle.ids, commit, conflicts: [], rewind: false }),
      );
      // A second shell is using it now. What the person wrote on the old files would be overwritten unsaved.
      if (this.hasSecondShell && this.sandbox)
        await updateClone(this.handle, this.sandbox.control).catch((error: unknown) => console.error(error));
    });
  }

  /** While a command hangs on a question to the person, it gives way like any task that waits. */
  offerSlot(stopCommand: () => Promise<void>): void {
    if (this.handle.kind.whileWaiting === "keep") return this.releaseSlot();
    this.slot?.park(WAITING_GRACE_MS, () => void stopCommand().then(() => this.close()));
  }

  /** Ends the shell and all that runs in it, and keeps the slot. */
  restart(): Promise<void> {
    return this.lock.run(async () => {
      const sandbox = this.sandbox;
      this.sandbox = undefined;
      await sandbox?.stop();
    });
  }

  /** When the task no longer runs: a finished one stops its sandbox, and any other offers its slot up. */
  async rest(): Promise<void> {
    const { task, kind } = this.handle;
    if (this.inUse()) return;
    if (isFinished(task.state) || !this.sandbox) return this.close();
    const policy = task.state === "waiting" ? kind.whileWaiting : "yield";
    if (policy === "keep") return this.releaseSlot();
    this.reclaimSlot();
    this.slot?.park(policy === "yield-later" ? WAITING_GRACE_MS : 0, () => void this.close());
  }

  /** Lets another task start, and leaves the shell and its servers running. */
  private releaseSlot(): void {
    this.slot?.release();
    this.slot = undefined;
  }

  /** Saves the files and stops the sandbox, unless it is `inUse` by the time that has been done. */
  close(inUse = (): boolean => this.inUse()): Promise<void> {
    return this.lock.run(async () => {
      const report = (error: unknown): void =>
        console.error(`While closing ${this.handle.task.alias}'s sandbox:`, error);
      // The files stay in the workspace, so a failed checkpoint loses nothing.
      if (this.sandbox) await this.save().catch(report);
      if (inUse()) return;
      const [sandbox, slot] = [this.sandbox, this.slot];
      this.sandbox = this.slot = undefined;
      await sandbox?.stop().catch(report);
      slot?.release();
    });
  }

  /** Deletes a finished task's workspace once all its work is in the store. Otherwise says why it stays. */
  discard(): Promise<string | null> {
    return this.lock
      .run(async () => {
        const { journal, sandboxes, task, ids } = this.handle;
        const isWanted = (): boolean => this.inUse() || isOpen(this.handle.task);
        if (isWanted()) return "it is in use";
        const { control } = await this.ready();
        const outside = await workOutside(this.handle, control, await this.save());
        if (outside !== null) return outside;
        const { workspaceName } = this.handle.execution;
        if (isWanted() || workspaceName === null) return "it is in use";
        this.sandbox = undefined;
        // Recorded first: a workspace that outlives a crash here is only a leftover.
        journal.append({ type: "workspace.removed", ...ids });
        await (await sandboxes.backend(task.binding.sandbox)).removeWorkspace(workspaceName);
        return null;
      })
      .finally(() => this.rest());
  }

  private inUse(): boolean {
    const { task, execution } = this.handle;
    return (
      this.visitors > 0 || (task.state === "running" && !isCoordinating(task)) || execution.step !== null
    );
  }

  private async ready(signal?: AbortSignal): Promise<Sandbox> {
    const sandbox = await this.start(signal);
    await updateClone(this.handle, sandbox.control);
    return sandbox;
  }

  private async start(signal?: AbortSignal): Promise<Sandbox> {
    // After a handover, the next agent must not find the last one's sign-in, and needs its own.
    if (this.sandbox && this.signIn === signInOf(this.handle)) return this.sandbox;
    await this.sandbox?.stop();
    [this.sandbox, this.signIn] = [undefined, signInOf(this.handle)];
    const { sandboxes, journal, execution, ids } = this.handle;
    // Read now, since a first reply may come while the sandbox starts. A later window's opening describes the shell.
    const { session } = this.handle;
    const hadShell = session !== undefined && (session.turns > 0 || session.cause !== "start");
    const slot = (this.slot ??= sandboxes.pool.acquireNow("", this.memoryNeed()));
    const started = await sandboxes.start(this.handle, "agent", execution.workspaceName, signal);
    const { sandbox, workspace: name, files, remote, setupReport } = started;
    try {
      if (name !== this.handle.execution.workspaceName)
        journal.append({ type: "workspace.assigned", ...ids, name });
      await ensureClone(this.handle, sandbox, setupReport);
      await removeOthersSignIns(this.handle, sandbox.control);
      await copyIncludedFiles(sandbox.control, files);
      this.handle.hold(null);
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
    void sandbox.closed.then(() => {
      if (this.sandbox === sandbox) this.sandbox = undefined;
    });
    slot.started();
    this.isRemote = remote;
    this.shellLost = hadShell;
    this.edits = null;
    this.owesCheckpoint = !this.touched && unsavedCalls(this.handle).length > 0;
    return (this.sandbox = sandbox);
  }

  private async save(files: "all" | "edited" = "all"): Promise<string> {
    const { dirty, stale, checkpoint } = this.handle.execution;
    // Once any command has run, something in the background may be writing.
    const mayHaveChanged = dirty || (this.sandbox !== undefined && checkpoint !== null);
    if (!mayHaveChanged || stale) return lastCheckpoint(this.handle);
    const sandbox = await this.start();
    this.owesCheckpoint = false;
    return takeCheckpoint(this.handle, sandbox, files);
  }
}
