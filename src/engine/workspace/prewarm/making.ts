import type { Backend } from "../../../sandbox/backend.ts";
import { openSandbox } from "../../../sandbox/open.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { copyIncludedFiles } from "../../services/environment/included-files.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { cloneInto } from "../../services/git/transfer.ts";
import { connectNetwork } from "../network.ts";
import { prepareCache } from "../package-cache.ts";
import { runProjectCommand } from "../project-command.ts";
import type { Provisions } from "../provisions.ts";
import type { TaskHandle } from "../task-handle.ts";
import type { Seed } from "./seed.ts";
import { AHEAD_BRANCH } from "./untaken.ts";

/** A new workspace that holds the task's clone, in which the set-up has passed. */
export interface SetUpWorkspace {
  workspace: string;
  sandbox: Sandbox;
  report: string;
}

/** Where one is made. Aborting stops its sandbox. */
export interface Place {
  backend: Backend;
  workspace: string;
  signal: AbortSignal;
}

/** Null when the set-up fails. */
export async function setUpAfresh(
  handle: TaskHandle,
  { spec, files, network }: Provisions,
  place: Place,
): Promise<SetUpWorkspace | null> {
  const { setup, store, task, repo } = handle;
  if (setup === null) return null;
  const sandbox = await open(place, spec);
  const { control } = sandbox;
  let isSettingUp = true;
  sandbox.onDiskFull(() => void (isSettingUp && sandbox.stop()));
  await prepareCache(control, place.backend, spec, "unused", place.signal);
  if (network) await connectNetwork(handle, sandbox, network, { asks: false });
  const head = task.base.commit;
  await cloneInto(control, store, {
    head,
    files: head,
    branch: AHEAD_BRANCH,
    identity: await identityOf(repo),
  });
  await copyIncludedFiles(control, files);
  const { outcome, report } = await runProjectCommand(handle, sandbox, setup, place.signal);
  isSettingUp = false;
  return outcome === "passed" ? { workspace: place.workspace, sandbox, report } : null;
}

export async function growFrom(seed: Seed, { spec }: Provisions, place: Place): Promise<SetUpWorkspace> {
  await seed.copyTo(place.workspace, place.signal);
  const sandbox = await open(place, spec);
  return { workspace: place.workspace, sandbox, report: seed.report };
}

async function open({ backend, workspace, signal }: Place, spec: Provisions["spec"]): Promise<Sandbox> {
  const sandbox = await openSandbox(backend, { ...spec, workspace }, { onProgress: () => undefined, signal });
  signal.addEventListener("abort", () => void sandbox.stop());
  return sandbox;
}
