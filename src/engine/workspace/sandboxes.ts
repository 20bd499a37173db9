import { randomUUID } from "node:crypto";
import { Failure } from "../../protocol/failure.ts";
import type { Binding } from "../../protocol/values.ts";
import type { Backend } from "../../sandbox/backend.ts";
import { chooseBackend } from "../../sandbox/choose.ts";
import { openSandbox } from "../../sandbox/open.ts";
import { Pool } from "../../sandbox/pool.ts";
import { type Sandbox, SandboxError, SandboxLost } from "../../sandbox/sandbox.ts";
import type { IncludedFile } from "../services/environment/included-files.ts";
import { hostOf } from "./host.ts";
import type { LiveBoard } from "./live.ts";
import { connectNetwork } from "./network.ts";
import { hasNewPackages, prepareCache, shareCache } from "./package-cache.ts";
import { Ahead } from "./prewarm/ahead.ts";
import { gatherProvisions } from "./provisions.ts";
import { watchDisk } from "./quotas.ts";
import { newsFor } from "./sandbox-news.ts";
import { Spare } from "./spare.ts";
import type { TaskHandle } from "./task-handle.ts";
import { workingBackend } from "./working-backend.ts";

type SandboxBinding = Binding["sandbox"];

/** The backend itself does not answer, as when Docker restarts. That passes, so the task waits for it. */
export class BackendDown extends SandboxError {}

export interface Started {
  sandbox: Sandbox;
  workspace: string;
  /** The person's files that go into the workspace once it holds the clone. */
  files: IncludedFile[];
  remote: boolean;
  /** What the set-up printed, if it ran ahead. */
  setUpReport: string | undefined;
}

/** Starts sandboxes on whichever backend a task is bound to, with the project's environment and network. */
export class Sandboxes {
  readonly pool = new Pool();
  readonly live: LiveBoard;
  readonly spare = new Spare();
  readonly #ahead = new Ahead();
  readonly #stateFolder: string;
  /** New workspaces, which the journal may not know yet. */
  readonly #fresh = new Set<string>();
  /** The kinds of sandbox whose last start went well. */
  readonly #proven = new Set<string>();
  readonly #backends = new Map<string, Promise<Backend>>();

  constructor(stateFolder: string, live: LiveBoard) {
    this.live = live;
    this.#stateFolder = stateFolder;
  }

  /** With no `workspace`, takes a new one. */
  async start(
    handle: TaskHandle,
    purpose: "agent" | "check",
    workspace: string | null,
    signal?: AbortSignal,
  ): Promise<Started> {
    const { live } = this;
    const { id: task, binding } = handle.task;
    const onProgress = (line: string | null): void => live.progress(task, line);
    try {
      const backend = await this.backend(binding.sandbox);
      const provisions = await gatherProvisions(handle, backend, purpose);
      const { spec, files, network } = provisions;
      const stock = workspace === null ? this.#ahead.of(handle.task.project) : undefined;
      const setUp = await stock?.take(handle, backend, provisions, signal);
      const warm = setUp ?? (workspace === null ? await this.spare.take(backend, spec) : null);
      const name = warm?.workspace ?? workspace ?? randomUUID();
      if (workspace === null) this.#fresh.add(name);
      const sandbox =
        warm?.sandbox ??
        (await openSandbox(
          backend,
          { ...spec, workspace: name },
          { ...newsFor(handle, purpose), onProgress, signal },
        ));
      if (workspace === null && !backend.reservesRoom) this.spare.prepare(backend, spec);
      live.show(task, sandbox);
      watchDisk(handle, sandbox);
      sandbox.onDiskFull(() => void this.dropAhead());
      try {
        await prepareCache(sandbox.control, backend, spec, warm && !setUp ? "unused" : "used", signal);
        if (network) await connectNetwork(handle, sandbox, network);
      } catch (error) {
        await sandbox.stop();
        throw error;
      }
      this.#proven.add(kindOf(handle));
      return { sandbox, workspace: name, files, remote: backend.remote ?? false, setUpReport: setUp?.report };
    } catch (error) {
      this.#proven.delete(kindOf(handle));
      if (!(error instanceof SandboxError) || signal?.aborted) throw error;
      const answers = await chooseBackend(
        binding.sandbox.backend,
        hostOf(this.#stateFolder, binding.sandbox),
      ).catch(() => null);
      if (answers && error instanceof SandboxLost) throw error;
      // With the backend in order, the cause is the image or a service, which no retry mends.
      throw answers ? new Failure("failed", error.message) : new BackendDown(error.message);
    } finally {
      onProgress(null);
    }
  }

  isProven(handle: TaskHandle): boolean {
    return this.#proven.has(kindOf(handle));
  }

  /** Gives what the set-up has downloaded in this handle's sandbox to the project's later tasks and checks. */
  async sharePackages(handle: TaskHandle, { control }: Sandbox, signal: AbortSignal): Promise<void> {
    const { task, execution } = handle;
    const backend = await this.backend(task.binding.sandbox);
    if (execution.workspaceName === null || !(await hasNewPackages(control, backend))) return;
    const { spec } = await gatherProvisions(handle, backend, "agent");
    this.live.progress(task.id, "Keeping the downloaded packages for the next tasks");
    await shareCache(backend, spec, execution.workspaceName, signal).finally(() =>
      this.live.progress(task.id, null),
    );
    this.spare.updateCache();
  }

  async keepSeed(handle: TaskHandle, report: string, signal: AbortSignal): Promise<void> {
    const backend = await this.backend(handle.task.binding.sandbox);
    await this.#ahead.open(handle.task.project)?.plant(handle, backend, report, signal);
  }

  /** Starts on the next task's workspace. That only saves time, so nobody hears of a failure. */
  setUpAhead(handle: TaskHandle): void {
    if (handle.task.binding.setUpAheadAfter === undefined) return;
    this.backend(handle.task.binding.sandbox)
      .then((backend) => this.#ahead.open(handle.task.project)?.prepare(handle, backend))
      .catch(() => undefined);
  }

  /** Gives back the room that the next tasks' workspaces take. */
  dropAhead(): Promise<void> {
    return this.#ahead.drop();
  }

  dropUnused(): Promise<unknown> {
    return Promise.all([this.spare.drop(), this.dropAhead()]);
  }

  closeUnused(): Promise<unknown> {
    return Promise.all([this.spare.close(), this.#ahead.close()]);
  }

  isStarting(workspace: string): boolean {
    return this.spare.workspace === workspace || this.#ahead.holds(workspace) || this.#fresh.has(workspace);
  }

  /** On first use, stops what an earlier engine left running there. */
  backend(binding: SandboxBinding): Promise<Backend> {
    const host = hostOf(this.#stateFolder, binding);
    const key = JSON.stringify([binding.backend, host]);
    const known = this.#backends.get(key);
    if (known) return known;
    const ready = workingBackend(binding.backend, host).then(async (backend) => {
      await backend.stopLeftovers();
      return backend;
    });
    this.#backends.set(key, ready);
    // Docker may be up next time.
    ready.catch(() => this.#backends.delete(key));
    return ready;
  }
}

function kindOf({ task }: TaskHandle): string {
  return JSON.stringify([task.project, task.binding.sandbox]);
}
