import { randomUUID } from "node:crypto";
import path from "node:path";
import { Failure } from "../../protocol/failure.ts";
import type { Binding } from "../../protocol/values.ts";
import type { Backend, Host, StartOptions } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import { Pool } from "../../sandbox/pool.ts";
import { chooseBackend } from "../../sandbox/registry.ts";
import { type Sandbox, SandboxError, SandboxLost } from "../../sandbox/sandbox.ts";
import type { IncludedFile } from "../services/environment/included-files.ts";
import type { LiveOutput } from "./live.ts";
import { allowHosts, connectNetwork } from "./network.ts";
import { prepareCache } from "./package-cache.ts";
import { PrewarmPool } from "./prewarm.ts";
import { gatherInputs, type SandboxInputs } from "./sandbox-inputs.ts";
import { watchDisk } from "./shell-commands.ts";
import { signInHosts, signInOf } from "./sign-in.ts";
import type { WarmSandbox } from "./spare.ts";
import type { TaskHandle } from "./task-handle.ts";
import type { Source } from "./template.ts";

const TRUSTED_FOR_MS = 60_000;

const probes = new Map<string, Promise<Backend>>();

type SandboxBinding = Binding["sandbox"];

/** The backend itself does not answer, as when Docker restarts. That passes, so the task waits for it. */
export class BackendDown extends SandboxError {}

interface Started {
  sandbox: Sandbox;
  workspace: string;
  /** The person's files that go into the workspace once it holds the clone. */
  files: IncludedFile[];
  remote: boolean;
  /** What the set-up printed, for a prewarmed workspace. */
  setupReport: string | undefined;
}

/** Starts sandboxes on whichever backend a task is bound to, with the project's environment and network. */
export class Sandboxes {
  readonly pool = new Pool();
  readonly prewarmed = new PrewarmPool();
  /** The workspaces of the clean checkouts in use. No journalled step names one that runs in the background. */
  readonly checkouts = new Set<string>();
  /** New workspaces, which the journal may not know yet. */
  private readonly fresh = new Set<string>();
  /** Each project and sandbox binding whose last start went well. */
  private readonly started = new Set<string>();
  private readonly backends = new Map<string, Promise<Backend>>();

  constructor(
    private readonly stateFolder: string,
    readonly live: LiveOutput,
  ) {}

  /**
   * With no `workspace`, takes a new one. A `background` check shows nothing, and asks nobody. A check brings its
   * inputs, and the prepared copy that it has taken.
   */
  async start(
    handle: TaskHandle,
    purpose: "agent" | "check" | "background",
    workspace: string | null,
    signal?: AbortSignal,
    check?: { inputs: SandboxInputs; prepared: WarmSandbox | null },
  ): Promise<Started> {
    const { live } = this;
    const { id: task, binding } = handle.task;
    const isShown = purpose !== "background";
    const onProgress = (line: string | null): void => (isShown ? live.progress(task, line) : undefined);
    try {
      const backend = await this.backend(binding.sandbox);
      const inputs = check?.inputs ?? (await gatherInputs(handle, backend, isShown ? purpose : "check"));
      const { spec, files, network } = inputs;
      const mayBeWarm = workspace === null && !handle.task.eval;
      const warm = mayBeWarm ? await this.prewarmed.take(handle, backend, inputs, signal) : check?.prepared;
      const name = warm?.workspace ?? workspace ?? randomUUID();
      if (workspace === null) this.fresh.add(name);
      const options = { ...(isShown && listenersFor(handle, purpose)), onProgress, signal };
      // Not in `spec`, from which other sandboxes are prewarmed. A prewarmed workspace is opened anew to get it.
      const signIn = purpose === "agent" ? signInOf(handle) : undefined;
      if (signIn) await warm?.sandbox.stop();
      const ready = signIn ? undefined : warm?.sandbox;
      const sandbox = ready ?? (await openSandbox(backend, { ...spec, workspace: name, signIn }, options));
      if (signIn) allowHosts(sandbox, signInHosts(handle, signIn));
      if (isShown) {
        live.show(task, sandbox);
        watchDisk(handle, sandbox);
      } else sandbox.onDiskFull(() => void sandbox.stop());
      sandbox.onDiskFull(() => void this.prewarmed.dropWorkspaces());
      try {
        const use = warm && warm.report === undefined ? "unused" : "used";
        if (!check?.prepared) await prepareCache(sandbox.control, backend, spec, use, signal);
        if (network) await connectNetwork(handle, sandbox, network, isShown ? "ask" : "task");
      } catch (error) {
        await sandbox.stop();
        throw error;
      }
      // Only now, or its start would hold up this task's first request.
      if (mayBeWarm) this.prewarmed.startEmpty(backend, spec);
      this.started.add(specKeyOf(handle));
      return { sandbox, workspace: name, files, remote: backend.remote ?? false, setupReport: warm?.report };
    } catch (error) {
      this.started.delete(specKeyOf(handle));
      if (!(error instanceof SandboxError) || signal?.aborted) throw error;
      const host = hostOf(this.stateFolder, binding.sandbox);
      const answers = await chooseBackend(binding.sandbox.backend, host).catch(() => null);
      if (answers && error instanceof SandboxLost) throw error;
      // With the backend in order, the cause is the image or a service, which no retry mends.
      throw answers ? new Failure(error.message) : new BackendDown(error.message);
    } finally {
      onProgress(null);
    }
  }

  hasStartedBefore(handle: TaskHandle): boolean {
    return this.started.has(specKeyOf(handle));
  }

  async saveTemplate(
    handle: TaskHandle,
    setUp: Pick<Source, "control" | "setup" | "report">,
    signal: AbortSignal,
  ): Promise<void> {
    const backend = await this.backend(handle.task.binding.sandbox);
    await this.prewarmed.forProject(handle.task.project)?.saveTemplate(handle, backend, setUp, signal);
  }

  /** Starts on the next task's workspace. That only saves time, so nobody hears of a failure. */
  prewarm(handle: TaskHandle): void {
    if (handle.task.binding.setUpAheadAfter === undefined) return;
    this.backend(handle.task.binding.sandbox)
      .then((backend) => this.prewarmed.forProject(handle.task.project)?.prepare(handle, backend))
      .catch(() => undefined);
  }

  isStarting(workspace: string): boolean {
    return this.prewarmed.holds(workspace) || this.fresh.has(workspace) || this.checkouts.has(workspace);
  }

  /** On first use, stops what an earlier engine left running there. */
  backend(binding: SandboxBinding): Promise<Backend> {
    const host = hostOf(this.stateFolder, binding);
    const key = JSON.stringify([binding.backend, host]);
    const known = this.backends.get(key);
    if (known) return known;
    const ready = workingBackend(binding.backend, host).then(async (backend) => {
      await backend.stopLeftovers();
      return backend;
    });
    this.backends.set(key, ready);
    // Docker may be up next time.
    ready.catch(() => this.backends.delete(key));
    return ready;
  }
}

function specKeyOf({ task }: TaskHandle): string {
  return JSON.stringify([task.project, task.binding.sandbox]);
}

/** Puts what a backend has to say about a sandbox where the person and the agent will see it. */
function listenersFor(handle: TaskHandle, purpose: "agent" | "check"): Omit<StartOptions, "onProgress"> {
  return {
    onWaiting(reason, kind) {
      // A pane shows progress in place of the reason.
      if (reason !== null) handle.sandboxes.live.progress(handle.task.id, null);
      handle.hold(reason);
      // In a cluster full of agents that each wait for their check, none would ever get one.
      const hasVisitor = handle.execution.attached || handle.workspace.hasSecondShell;
      const makesRoom = kind === "crowded" && purpose === "check" && !hasVisitor;
      if (makesRoom && handle.workspace.isOpen) void handle.workspace.restart();
    },
    onLost(reason) {
      handle.hold(reason);
      if (purpose === "agent" && !handle.isSubmitted) handle.tell(`Your sandbox was lost. ${reason}`);
    },
    onNetwork(open) {
      const { id: task, networkOpen = false } = handle.task;
      if (open !== networkOpen) handle.journal.append({ type: "task.network_probed", task, open });
    },
  };
}

/** Trying a backend out costs as much as starting a sandbox, so a success holds for a while. */
export function workingBackend(choice: string, host: Host): Promise<Backend> {
  const key = JSON.stringify([choice, host]);
  const known = probes.get(key);
  if (known) return known;
  const probe = chooseBackend(choice, host);
  const forget = (): boolean => probes.delete(key);
  probes.set(key, probe);
  probe.then(() => setTimeout(forget, TRUSTED_FOR_MS).unref(), forget);
  return probe;
}

export function hostOf(
  stateFolder: string,
  binding: Pick<SandboxBinding, "hostEnv" | "workspaces" | "dockerHost" | "kubernetes">,
): Host {
  const { hostEnv: env, workspaces: dockerWorkspaces, dockerHost, kubernetes } = binding;
  return { folder: path.join(stateFolder, "sandboxes"), env, dockerWorkspaces, dockerHost, kubernetes };
}
