import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Backend } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { copyIncludedFiles } from "../environment/included-files.ts";
import { linkCaches } from "../environment/variables.ts";
import { connectNetwork } from "../network/wiring.ts";
import { identityOf } from "../repo/checkout.ts";
import { cloneInto, moveClone } from "../repo/transfer.ts";
import type { Job } from "../tasks/job.ts";
import { runProjectCommand } from "./project-command.ts";
import { gatherProvisions, type Provisions } from "./provisions.ts";
import { isSameSetUp } from "./same-set-up.ts";

const BRANCH = "pitwall-ahead";

/** A new workspace that holds the task's clone, in which the set-up has passed. */
export interface SetUpWorkspace {
  workspace: string;
  sandbox: Sandbox;
  report: string;
}

interface Prepared {
  backend: Backend;
  kind: string;
  commit: string;
  workspace: string;
  stop: AbortController;
  /** Null when the set-up has failed, or the sandbox has died. */
  ready: Promise<SetUpWorkspace | null>;
}

/** Where a set-up is slow, one more workspace is cloned and set up before a task asks for it. No agent has been in it. */
export class Ahead {
  #prepared: Prepared | undefined;
  #closed = false;
  readonly #taken = new Set<string>();
  readonly #reports = new WeakMap<Sandbox, string>();

  /** With those that a task has taken, and may still be waiting for. */
  holds(workspace: string): boolean {
    return this.#prepared?.workspace === workspace || this.#taken.has(workspace);
  }

  /** Makes one like this job's own, which has just been set up. */
  async prepare(job: Job, backend: Backend): Promise<void> {
    const provisions = await gatherProvisions(job, backend, "agent");
    const [kind, { commit }] = [kindOf(job, provisions), job.task.base];
    const held = this.#prepared;
    // A database for nobody would cost more than it saves.
    if (this.#closed || provisions.spec.services.length > 0 || backend.reservesRoom) return;
    if (held?.backend === backend && held.kind === kind && held.commit === commit) return;
    void this.drop();
    const place = { backend, workspace: randomUUID(), stop: new AbortController() };
    const ready = setUp(job, provisions, place).catch(() => null);
    const prepared = (this.#prepared = { ...place, kind, commit, ready });
    await (
      await ready
    )?.sandbox.closed;
    if (this.#prepared === prepared) await this.drop();
  }

  /** One that is still being set up is waited for, since a new one would be ready later. */
  async take(
    job: Job,
    backend: Backend,
    provisions: Provisions,
    signal?: AbortSignal,
  ): Promise<SetUpWorkspace | null> {
    const prepared = this.#prepared;
    const { base, branch } = job.task;
    if (job.execution.workspace !== "empty" || job.execution.checkpoint !== null) return null;
    if (prepared?.backend !== backend || prepared.kind !== kindOf(job, provisions)) return null;
    if (!(await isSameSetUp(job, prepared.commit, base.commit)) || this.#prepared !== prepared) return null;
    this.#prepared = undefined;
    this.#taken.add(prepared.workspace);
    try {
      job.engine.live.progress(job.task.id, "Finishing the set-up that began ahead of this task");
      signal?.throwIfAborted();
      const ready = await Promise.race([
        prepared.ready,
        ...(signal ? [once(signal, "abort").then(() => null)] : []),
      ]);
      if (!ready) throw new Error("The workspace is not set up.");
      const move = { from: prepared.commit, head: base.commit, oldBranch: BRANCH, branch };
      await moveClone(ready.sandbox.control, job.store, move);
      this.#reports.set(ready.sandbox, ready.report);
      return ready;
    } catch {
      await dispose(prepared);
      return null;
    } finally {
      this.#taken.delete(prepared.workspace);
    }
  }

  /** What the set-up printed, for a sandbox that came from `take`. */
  reportOn(sandbox: Sandbox): string | undefined {
    return this.#reports.get(sandbox);
  }

  async drop(): Promise<void> {
    const prepared = this.#prepared;
    this.#prepared = undefined;
    if (prepared) await dispose(prepared);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.drop();
  }
}

/** All but the commit that a workspace's set-up depends on. */
function kindOf({ task, setup }: Job, { spec, files, network }: Provisions): string {
  const { hosts, hostPorts } = task.binding.sandbox;
  const digest = createHash("sha256");
  for (const { path, content } of files) digest.update(`${path}\0${content.length}\0`).update(content);
  return digest
    .update(JSON.stringify([task.project, setup, spec, hosts, hostPorts, network?.files]))
    .digest("hex");
}

async function setUp(
  job: Job,
  { spec, files, network }: Provisions,
  { backend, workspace, stop: { signal } }: Pick<Prepared, "backend" | "workspace" | "stop">,
): Promise<SetUpWorkspace | null> {
  const { setup, store, task, repo } = job;
  if (setup === null) return null;
  const sandbox = await openSandbox(backend, { ...spec, workspace }, { onProgress: () => undefined, signal });
  signal.addEventListener("abort", () => void sandbox.stop());
  let isSettingUp = true;
  sandbox.onDiskFull(() => void (isSettingUp && sandbox.stop()));
  if (spec.cache !== null) await linkCaches(sandbox.control, backend.cachePath(spec.cache));
  if (network) await connectNetwork(job, sandbox, network, { asks: false });
  const head = task.base.commit;
  await cloneInto(sandbox.control, store, {
    head,
    files: head,
    branch: BRANCH,
    identity: await identityOf(repo),
  });
  await copyIncludedFiles(sandbox.control, files);
  const { outcome, report } = await runProjectCommand(job, sandbox, setup, signal);
  isSettingUp = false;
  return outcome === "passed" ? { workspace, sandbox, report } : null;
}

async function dispose({ backend, workspace, stop, ready }: Prepared): Promise<void> {
  stop.abort();
  await ready;
  // `pitwall gc` finds what this cannot remove now.
  await backend.removeWorkspace(workspace).catch(() => undefined);
}
