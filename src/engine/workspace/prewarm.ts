import type { Backend } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import { unlessAborted } from "../../sandbox/unless-aborted.ts";
import { CheckPool } from "./check-pool.ts";
import { prepareCache } from "./package-cache.ts";
import { gatherInputs, type SandboxInputs, type Spec } from "./sandbox-inputs.ts";
import {
  begin,
  cloneAndSetUp,
  copyOf,
  dispose,
  mayPrewarm,
  moveTo,
  type Pending,
  type Target,
  type WarmSandbox,
} from "./spare.ts";
import type { TaskHandle } from "./task-handle.ts";
import { serves, type SetupKey, setupKeyOf, type Source, Template } from "./template.ts";

// Sandboxes and workspaces that are made before a task or a check asks for them. No agent has been in any.

/** Each holds up to three idle sandboxes and five installed trees. */
const MAX_PROJECTS = 3;

/** One sandbox on an empty workspace, of the kind last used, and set-up workspaces for the projects last set up. */
export class PrewarmPool {
  /** The one that was longest unused comes first. */
  readonly #projects = new Map<string, ProjectPool>();
  #empty: (Pending & { spec: Spec }) | undefined;
  #closed = false;

  holds(workspace: string): boolean {
    return this.#empty?.workspace === workspace || this.#all().some((pool) => pool.holds(workspace));
  }

  /** A set-up workspace if one serves the task, or else the empty one if that fits. */
  async take(
    handle: TaskHandle,
    backend: Backend,
    inputs: SandboxInputs,
    signal?: AbortSignal,
  ): Promise<WarmSandbox | null> {
    const setUp = await this.#projects.get(handle.task.project)?.take(handle, backend, inputs, signal);
    const empty = this.#empty;
    if (setUp || !empty || !this.#emptyFits(backend, inputs.spec)) return setUp ?? null;
    this.#empty = undefined;
    const warm = await empty.ready;
    if (!warm) await dispose(empty);
    return warm;
  }

  startEmpty(backend: Backend, spec: Spec): void {
    if (this.#closed || !mayPrewarm(backend, spec) || this.#emptyFits(backend, spec)) return;
    void this.#dropEmpty();
    const open = async ({ workspace }: Target): Promise<WarmSandbox> => ({
      workspace,
      sandbox: await openSandbox(backend, { ...spec, workspace }, { onProgress: () => undefined }),
    });
    const empty = (this.#empty = { ...begin(backend, open), spec });
    void empty.ready.then((warm) => warm?.sandbox.closed).then(() => (empty.ready = Promise.resolve(null)));
    this.updateCache();
  }

  /** Copies the shared cache into the empty sandbox now, so that the task which takes it does not wait for that. */
  updateCache(): void {
    const empty = this.#empty;
    void empty?.ready
      .then(async (warm) => {
        if (warm && this.#empty === empty)
          await prepareCache(warm.sandbox.control, empty.backend, empty.spec, "unused");
      })
      .catch(() => undefined);
  }

  /** Makes way for a project's workspaces. Undefined once the engine is closing. */
  forProject(project: string): ProjectPool | undefined {
    if (this.#closed) return undefined;
    const pool = this.#projects.get(project) ?? new ProjectPool();
    this.#projects.delete(project);
    this.#projects.set(project, pool);
    // Emptied, not forgotten: a task may still be waiting for a workspace that it took from one.
    for (const old of this.#all().slice(0, -MAX_PROJECTS)) void old.drop();
    return pool;
  }

  /** The project's prepared copies for checks, if it has ever had any. */
  checksOf(project: string): CheckPool | undefined {
    return this.#projects.get(project)?.checks;
  }

  /** Gives back the disk space that set-up workspaces take. */
  async dropWorkspaces(): Promise<void> {
    await Promise.all(this.#all().map((pool) => pool.drop()));
  }

  /** Also the empty sandbox, which has a cache mounted. */
  async drop(): Promise<void> {
    await Promise.all([this.#dropEmpty(), this.dropWorkspaces()]);
  }

  close(): Promise<void> {
    this.#closed = true;
    for (const pool of this.#all()) pool.closed = pool.checks.closed = true;
    return this.drop();
  }

  #all(): ProjectPool[] {
    return [...this.#projects.values()];
  }

  #emptyFits(backend: Backend, spec: Spec): boolean {
    return this.#empty?.backend === backend && JSON.stringify(this.#empty.spec) === JSON.stringify(spec);
  }

  async #dropEmpty(): Promise<void> {
    const empty = this.#empty;
    this.#empty = undefined;
    if (empty) await dispose(empty);
  }
}

/** Where a project's set-up is slow: the next task's workspace, and a template to copy for tasks that come sooner. */
class ProjectPool {
  closed = false;
  readonly checks = new CheckPool();
  #next: (Pending & { key: SetupKey }) | undefined;
  #template: Template | undefined;
  /** Those that a task has taken, and may still be waiting for. */
  readonly #taken = new Set<string>();

  holds(workspace: string): boolean {
    const own = [this.#next?.workspace, this.#template?.workspace, ...this.#taken];
    return own.includes(workspace) || this.checks.holds(workspace);
  }

  /** Copies this task's workspace, which has just been set up and waits for that. */
  async saveTemplate(
    handle: TaskHandle,
    backend: Backend,
    setUp: Pick<Source, "control" | "setup" | "report">,
    signal: AbortSignal,
  ): Promise<void> {
    const { copyWorkspace } = backend;
    const { workspaceName: workspace } = handle.execution;
    const inputs = await gatherInputs(handle, backend, "agent");
    if (!copyWorkspace || workspace === null || !mayPrewarm(backend, inputs.spec)) return;
    const [key, old] = [setupKeyOf(handle, backend, inputs), this.#template];
    if ((old && (await serves(old.key, key, handle))) || this.closed || this.#template !== old) return;

    void this.#dropTemplate();
    const source = { ...setUp, workspace, spec: inputs.spec, owner: handle };
    const template = (this.#template = new Template(key, copyWorkspace, source));
    const discard = async (): Promise<void> => {
      if (this.#template === template) await this.#dropTemplate();
    };
    template.ready.catch(discard);
    handle.sandboxes.live.progress(handle.task.id, "Keeping a copy of the set-up for the next tasks");
    await unlessAborted(template.copied, signal).catch(discard);
    handle.sandboxes.live.progress(handle.task.id, null);
  }

  /** Makes the next workspace like this task's own, which has just been set up. */
  async prepare(handle: TaskHandle, backend: Backend): Promise<void> {
    const inputs = await gatherInputs(handle, backend, "agent");
    if (!mayPrewarm(backend, inputs.spec)) return;
    const key = setupKeyOf(handle, backend, inputs);
    const [old, template] = [this.#next, this.#template];
    if (old && (await serves(old.key, key, handle))) return;
    const fromTemplate = template && (await serves(template.key, key, handle));
    if (this.closed || this.#next !== old || this.#template !== template) return;

    void this.#dropNext();
    const next = (this.#next = fromTemplate
      ? fromCopy(template, inputs.spec)
      : { ...begin(backend, (target) => cloneAndSetUp(handle, key.commit, inputs, target)), key });
    const warm = await next.ready;
    await warm?.sandbox.closed;
    if (this.#next === next) await this.#dropNext();
  }

  /** One that is still being made is waited for, since a new one would be ready later. */
  async take(
    handle: TaskHandle,
    backend: Backend,
    inputs: SandboxInputs,
    signal?: AbortSignal,
  ): Promise<WarmSandbox | null> {
    if (handle.execution.workspace !== "empty" || handle.execution.checkpoint !== null) return null;
    const pending = await this.#claim(handle, setupKeyOf(handle, backend, inputs), inputs.spec);
    if (!pending) return null;
    this.#taken.add(pending.workspace);
    try {
      handle.sandboxes.live.progress(handle.task.id, "Finishing the set-up that began ahead of this task");
      const warm = await unlessAborted(pending.ready, signal);
      if (!warm) throw new Error("The workspace is not set up.");
      // First, since one that is on a task's branch and has no owner would stay for good after a crash.
      handle.journal.append({ type: "workspace.assigned", ...handle.ids, name: warm.workspace });
      await moveTo(handle, warm, pending.key.commit, handle.task.base.commit);
      return warm;
    } catch {
      await dispose(pending);
      return null;
    } finally {
      this.#taken.delete(pending.workspace);
    }
  }

  async drop(): Promise<void> {
    await Promise.all([this.#dropNext(), this.#dropTemplate(), this.checks.drop()]);
  }

  async #claim(handle: TaskHandle, key: SetupKey, spec: Spec): Promise<(Pending & { key: SetupKey }) | null> {
    const next = this.#next;
    if (next && (await serves(next.key, key, handle)) && this.#next === next) {
      this.#next = undefined;
      return next;
    }
    const template = this.#template;
    return template && (await serves(template.key, key, handle)) ? fromCopy(template, spec) : null;
  }

  async #dropNext(): Promise<void> {
    const next = this.#next;
    this.#next = undefined;
    if (next) await dispose(next);
  }

  async #dropTemplate(): Promise<void> {
    const template = this.#template;
    this.#template = undefined;
    await template?.remove().catch(() => undefined);
  }
}

function fromCopy(template: Template, spec: Spec): Pending & { key: SetupKey } {
  return { ...begin(template.key.backend, (target) => copyOf(template, spec, target)), key: template.key };
}
