import { randomUUID } from "node:crypto";
import type { Backend } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import { FREE_SPACE_FLOOR } from "../../sandbox/quotas.ts";
import type { Control, Sandbox } from "../../sandbox/sandbox.ts";
import { copyIncludedFiles } from "../services/environment/included-files.ts";
import { identityOf } from "../services/git/checkout.ts";
import { cloneInto, moveClone } from "../services/git/transfer.ts";
import { connectNetwork } from "./network.ts";
import { prepareCache } from "./package-cache.ts";
import type { SandboxInputs, Spec } from "./sandbox-inputs.ts";
import { runProjectCommand } from "./shell-commands.ts";
import type { TaskHandle } from "./task-handle.ts";
import { PREWARM_BRANCH, type Template } from "./template.ts";

// Makes one sandbox ahead of the task or the check that will take it.

export interface WarmSandbox {
  workspace: string;
  sandbox: Sandbox;
  /** What the set-up printed, if the workspace holds a clone and is set up. */
  report?: string;
}

/** A sandbox that is starting or has started. */
export interface Pending {
  backend: Backend;
  workspace: string;
  stop: AbortController;
  /** Null when the start, the set-up or the copy has failed. */
  ready: Promise<WarmSandbox | null>;
}

export type Target = Pick<Pending, "backend" | "workspace"> & { signal: AbortSignal };

/** Not sandboxes that start services, or that reserve room in a cluster: an idle one would cost more than it saves. */
export function mayPrewarm(backend: Backend, { services }: Spec): boolean {
  return services.length === 0 && !backend.reservesRoom;
}

/** Whether so many more copies of a workspace leave it clear of the alarm for a full disk. */
export async function hasRoomFor(sandbox: Sandbox, copies: number): Promise<boolean> {
  const disk = await sandbox.diskUse();
  return disk === null || disk.free - copies * disk.workspace >= 2 * FREE_SPACE_FLOOR;
}

export function begin(
  backend: Backend,
  make: (target: Target) => Promise<WarmSandbox | null>,
  prefix = "",
): Pending {
  const [workspace, stop] = [`${prefix}${randomUUID()}`, new AbortController()];
  const ready = make({ backend, workspace, signal: stop.signal }).catch(() => null);
  return { backend, workspace, stop, ready };
}

export async function dispose({ backend, workspace, stop, ready }: Pending): Promise<void> {
  stop.abort();
  await ready;
  // `pitwall gc` finds what this cannot remove now.
  await backend.removeWorkspace(workspace).catch(() => undefined);
}

export async function copyOf(template: Template, spec: Spec, target: Target): Promise<WarmSandbox> {
  await template.copyTo(target.workspace, target.signal);
  const sandbox = await start(target, spec);
  await template.resume(sandbox, target.signal);
  return { workspace: target.workspace, sandbox, report: template.report };
}

/** Null when the set-up fails. */
export async function cloneAndSetUp(
  handle: TaskHandle,
  commit: string,
  { spec, files, network }: SandboxInputs,
  target: Target,
  beforeSetup?: (control: Control) => Promise<void>,
): Promise<Required<WarmSandbox> | null> {
  const { setup, store, repo } = handle;
  if (setup === null) return null;
  const sandbox = await start(target, spec);
  const { control } = sandbox;
  let isSettingUp = true;
  sandbox.onDiskFull(() => void (isSettingUp && sandbox.stop()));
  await prepareCache(control, target.backend, spec, "unused", target.signal);
  if (network) await connectNetwork(handle, sandbox, network, "project");
  const identity = await identityOf(repo);
  await cloneInto(control, store, { head: commit, files: commit, branch: PREWARM_BRANCH, identity });
  await copyIncludedFiles(control, files);
  await beforeSetup?.(control);
  const { outcome, report } = await runProjectCommand(handle, sandbox, setup, target.signal);
  isSettingUp = false;
  return outcome === "passed" ? { workspace: target.workspace, sandbox, report } : null;
}

/** Puts a set-up clone on the task's branch, at `head`. */
export async function moveTo(
  { task, store, repo }: TaskHandle,
  { sandbox }: WarmSandbox,
  from: string,
  head: string,
): Promise<void> {
  const move = { from, head, oldBranch: PREWARM_BRANCH, branch: task.branch };
  await moveClone(sandbox.control, store, { ...move, identity: await identityOf(repo) });
}

/** Aborting stops the sandbox. */
async function start({ backend, workspace, signal }: Target, spec: Spec): Promise<Sandbox> {
  const sandbox = await openSandbox(backend, { ...spec, workspace }, { onProgress: () => undefined, signal });
  signal.addEventListener("abort", () => void sandbox.stop());
  return sandbox;
}
