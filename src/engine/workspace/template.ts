import { randomUUID } from "node:crypto";
import { lstatSync, readFileSync } from "node:fs";
import path from "node:path";
import { type Backend, CACHE_PATH } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import { quote } from "../../sandbox/quote.ts";
import type { Control, Sandbox } from "../../sandbox/sandbox.ts";
import { detectEnvironment } from "../services/environment/detect.ts";
import {
  changesInstall,
  type Footprint,
  isMovable,
  isPlainInstall,
  ownScripts,
  shellStepsOf,
} from "../services/environment/plain-install.ts";
import { runInWorkspace } from "../services/git/sandbox-git.ts";
import type { Store } from "../services/git/store.ts";
import { digestOf, type SandboxInputs, type Spec } from "./sandbox-inputs.ts";
import { signInOf } from "./sign-in.ts";
import type { TaskHandle } from "./task-handle.ts";

/** Go counts its runs in the home folder, and needs none of that. `KEEP_TOOLS` sees to the other two. */
const HOME_DIGEST = String.raw`
  cd && find . \( -path ./.config/go -o -path ./.uv -o -path ./.poetry \) -prune -o -type f -exec cksum {} + -o -print |
    sort | cksum`;
const TOOLS = `${CACHE_PATH}/.pitwall-tools`;
/** A detected set-up installs a missing uv or Poetry in the home folder. They travel in the cache, which a copy has. */
const KEEP_TOOLS = `
  rm -rf ${TOOLS} && mkdir ${TOOLS} && for tool in ~/.uv ~/.poetry; do [[ ! -d $tool ]] || cp -a "$tool" ${TOOLS} || exit; done`;
const LINK_TOOLS = `for tool in ${TOOLS}/.{uv,poetry}; do [[ ! -d $tool ]] || ln -s "$tool" ~/; done`;
/** Marks each copy as unused from the moment that it appears, and drops what names the first task. */
const DETACH = `git branch --move "$1"; rm -rf .git/logs`;
/** To git, every file of a copy looks changed until it has been read once. */
const REFRESH_INDEX = "git update-index -q --refresh || :";
const RESUME_TIMEOUT_MS = 60_000;

/** Their set-up compiles the project. */
const COMPILES = /\b(mvn|gradle)w?\b/;
/** A task moves the clone off this branch before its agent starts, so one that is still on it holds no work. */
export const PREWARM_BRANCH = "pitwall-ahead";
export const TEMPLATE_PREFIX = "seed-";
const HEAD = `ref: refs/heads/${PREWARM_BRANCH}\n`;
/** Passes in a workspace that no task has taken. */
export const IS_UNUSED_PREWARM = `[[ -f .git/HEAD && $(< .git/HEAD) == "${HEAD.trim()}" ]]`;

/** A workspace that has just been set up, and its sandbox. */
export interface Source {
  workspace: string;
  control: Control;
  setup: string;
  report: string;
  spec: Spec;
  /** The task whose own workspace it is. */
  owner?: TaskHandle;
}

/** A set-up workspace that is only ever copied. No agent and no check comes near it. */
export class Template {
  readonly workspace = `${TEMPLATE_PREFIX}${randomUUID()}`;
  /** What the set-up printed. */
  readonly report: string;
  /** Resolves once its source may be used again, and rejects if that did not stay untouched until then. */
  readonly copied: Promise<void>;
  /** Resolves once it may be copied from. */
  readonly ready: Promise<void>;
  private readonly shellSteps: string;
  private readonly removal = new AbortController();
  private copies: Promise<unknown> = Promise.resolve();

  constructor(
    readonly key: SetupKey,
    private readonly copy: NonNullable<Backend["copyWorkspace"]>,
    { workspace, control, setup, report, spec, owner }: Source,
  ) {
    this.report = report;
    this.shellSteps = shellStepsOf(setup);
    const copySource = async (): Promise<void> => {
      await runInWorkspace(control, "keep the set-up's tools", KEEP_TOOLS, {});
      await copy(workspace, this.workspace, this.removal.signal);
      if (owner && !isUntouched(owner)) throw new Error("Somebody has been in the workspace.");
    };
    // Under the workspace's lock, so that no checkpoint is copied half written.
    this.copied = owner ? owner.workspace.lock.run(copySource) : copySource();
    this.ready = owner ? this.copied.then(() => this.detach(spec)) : this.copied;
  }

  /** Gives the sandbox of a copy what the set-up left outside the workspace. */
  async resume({ control, shell }: Sandbox, signal: AbortSignal): Promise<void> {
    await runInWorkspace(control, "restore the set-up's tools", `${LINK_TOOLS}\n${REFRESH_INDEX}`, {});
    if (this.shellSteps === "") return;
    const command = `${this.shellSteps} && cd ${quote(shell.cwd)}`;
    const { exitCode } = await shell.run(command, { timeoutMs: RESUME_TIMEOUT_MS, signal, unattended: true });
    if (exitCode !== 0) throw new Error("The shell could not be set up.");
  }

  copyTo(workspace: string, signal: AbortSignal): Promise<void> {
    const either = AbortSignal.any([signal, this.removal.signal]);
    const copied = this.ready.then(() => this.copy(this.workspace, workspace, either));
    this.copies = Promise.allSettled([this.copies, copied]);
    return copied;
  }

  /** Ends the copying first, which would not notice that files are missing. */
  async remove(): Promise<void> {
    this.removal.abort();
    await Promise.allSettled([this.ready, this.copies]);
    await this.key.backend.removeWorkspace(this.workspace);
  }

  private async detach(spec: Spec): Promise<void> {
    const options = { onProgress: () => undefined, signal: this.removal.signal };
    const sandbox = await openSandbox(this.key.backend, { ...spec, workspace: this.workspace }, options);
    await runInWorkspace(sandbox.control, "name the branch", DETACH, { args: [PREWARM_BRANCH] }).finally(() =>
      sandbox.stop(),
    );
  }
}

/**
 * Call it before a set-up. After it, the function that it gives says whether a copy of the workspace is as good
 * as running it. That takes a plain install: any other set-up may set a variable or start a server.
 */
export async function watchSetup(handle: TaskHandle, control: Control): Promise<() => Promise<boolean>> {
  const isOfBase = handle.execution.checkpoint === null;
  const isHomeUnchanged = await watchHome(control);
  return async () =>
    isOfBase && isUntouched(handle) && (await isOnlyAnInstall(handle)) && (await isHomeUnchanged());
}

/** No copy has the home folder. */
export async function watchHome(control: Control): Promise<() => Promise<boolean>> {
  const digest = (): Promise<string | null> =>
    control.run(HOME_DIGEST).then(
      ({ stdout }) => stdout.toString(),
      () => null,
    );
  const before = await digest();
  return async () => before !== null && (await digest()) === before;
}

/** Nothing but one run of the set-up has changed its files. A checkpoint, as for a diff, only reads them. */
export function isUntouched(handle: TaskHandle): boolean {
  const { journal, execution, task } = handle;
  return (
    // What ran beside a sign-in goes to no other task.
    signInOf(handle) === undefined &&
    execution.session === null &&
    journal.eventsOfType(task.id, "workspace.reset").length === 0 &&
    journal.eventsOfType(task.id, "shell.attached").length === 0 &&
    journal.eventsOfType(task.id, "shell.opened").length === 0 &&
    journal.eventsOfType(task.id, "setup.started").length === 1
  );
}

async function isOnlyAnInstall({ project, setup }: TaskHandle): Promise<boolean> {
  return setup !== null && (isPlainInstall(setup) || setup === (await detectEnvironment(project.root)).setup);
}

/** What a workspace was set up with and for. */
export interface SetupKey {
  backend: Backend;
  /** A digest of all else that the set-up depends on. */
  digest: string;
  commit: string;
}

export function setupKeyOf({ task, setup }: TaskHandle, backend: Backend, inputs: SandboxInputs): SetupKey {
  const { hosts, hostPorts } = task.binding.sandbox;
  return {
    backend,
    digest: digestOf(inputs, [task.project, setup, hosts, hostPorts]),
    commit: task.base.commit,
  };
}

/** Whether a workspace that was set up at one commit may serve another, if it is an install that builds nothing. */
export async function hasSameInputs(
  store: Store,
  held: SetupKey,
  wanted: SetupKey,
  footprint?: Footprint,
): Promise<boolean> {
  if (held.backend !== wanted.backend || held.digest !== wanted.digest) return false;
  const [from, to] = [held.commit, wanted.commit];
  if (from === to) return true;
  // Only later commits. Otherwise what a stranger's pull request installed could reach a task on main.
  const [isLater, differs] = await Promise.all([
    store.isAncestor(from, to),
    changesInstall(store, from, to, footprint),
  ]);
  return isLater && !differs;
}

/** Whether a workspace serves a task. Any set-up but an install that builds nothing is run for each commit. */
export async function serves(held: SetupKey, wanted: SetupKey, handle: TaskHandle): Promise<boolean> {
  const { store, project, setup } = handle;
  if (!(await hasSameInputs(store, held, wanted))) return false;
  if (held.commit === wanted.commit) return true;
  if (COMPILES.test(setup ?? "") || setup !== (await detectEnvironment(project.root)).setup) return false;
  return !(await ownScripts(store, held.commit)).builds && isMovable(store, held.commit);
}

/** `IS_UNUSED_PREWARM`, for a folder of this machine. An agent may have put anything in the file's place. */
export function isUnusedPrewarm(folder: string): boolean {
  if (path.basename(folder).startsWith(TEMPLATE_PREFIX)) return true;
  try {
    const file = path.join(folder, ".git", "HEAD");
    const stats = lstatSync(file);
    return stats.isFile() && stats.size === HEAD.length && readFileSync(file, "utf8") === HEAD;
  } catch {
    return false;
  }
}
