import { randomUUID } from "node:crypto";
import { lstatSync, readFileSync } from "node:fs";
import path from "node:path";
import type { Backend } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import type { Control } from "../../sandbox/sandbox.ts";
import { detectEnvironment } from "../services/environment/detect.ts";
import { runInWorkspace } from "../services/git/sandbox-git.ts";
import { digestOf, type SandboxInputs } from "./sandbox-inputs.ts";
import { signInOf } from "./sign-in.ts";
import type { TaskHandle } from "./task-handle.ts";

const NODE_INSTALL = /^(npm (ci|install)|(pnpm|yarn|bun) install|yarn)( --?[\w=-]+)*$/;
/** Only the root's virtual environment is active in a fresh shell. */
const ACTIVATES_IN_SUBFOLDER = /\bcd (?!\.\.)((?!\bcd \.\.).)*\bactivate\b/;
/** Go counts its runs in the home folder, and needs none of that. */
const HOME_DIGEST = String.raw`
  cd && find . -path ./.config/go -prune -o -type f -exec cksum {} + -o -print | sort | cksum`;
/** Marks each copy as unused from the moment that it appears, and drops what names the first task. */
const DETACH = `git branch --move "$1"; rm -rf .git/logs`;

/** The files that the detected set-up commands read. */
const DECLARES_DEPENDENCIES = new RegExp(
  [
    String.raw`(^|/)(package|npm-shrinkwrap|package-lock)\.json$`,
    String.raw`(^|/)(go\.(mod|sum|work)|setup\.(py|cfg)|pnpm-[\w.-]+|\.pnpmfile\.cjs|\.(npm|yarn)rc[\w.]*|binding\.gyp|tox\.ini|Pipfile)$`,
    String.raw`(^|/)(patches|\.yarn|requirements)/|(requirements|constraints)[^/]*\.(txt|in)$`,
    String.raw`\.(lockb?|toml)$`,
  ].join("|"),
);
/** In a manifest, these make an install build from the project's source. */
const BUILDS = String.raw`"((pre|post)?(install|prepare)|prepublish)"[[:space:]]*:|ext.modules|cython|maturin|meson|scikit.build|setuptools.rust|build\.hooks|["']targets["']`;
/** Their set-up compiles the project. */
const COMPILES = /\b(mvn|gradle)w?\b/;
const MANIFESTS = ["*package.json", "*binding.gyp", "*setup.py", "*pyproject.toml"];
/** A task moves the clone off this branch before its agent starts, so one that is still on it holds no work. */
export const PREWARM_BRANCH = "pitwall-ahead";
export const TEMPLATE_PREFIX = "seed-";
const HEAD = `ref: refs/heads/${PREWARM_BRANCH}\n`;
/** Passes in a workspace that no task has taken. */
export const IS_UNUSED_PREWARM = `[[ -f .git/HEAD && $(< .git/HEAD) == "${HEAD.trim()}" ]]`;

interface Source {
  handle: TaskHandle;
  workspace: string;
  report: string;
  inputs: SandboxInputs;
}

/** A set-up workspace that is only ever copied. No agent comes near it. */
export class Template {
  readonly workspace = `${TEMPLATE_PREFIX}${randomUUID()}`;
  /** What the set-up printed. */
  readonly report: string;
  /** Resolves once the task may use its workspace again, and rejects if that did not stay untouched until then. */
  readonly copied: Promise<void>;
  /** Resolves once it may be copied from. */
  readonly ready: Promise<void>;
  private readonly removal = new AbortController();
  private copies: Promise<unknown> = Promise.resolve();

  constructor(
    readonly key: SetupKey,
    private readonly copy: NonNullable<Backend["copyWorkspace"]>,
    from: Source,
  ) {
    this.report = from.report;
    // Under the workspace's lock, so that no checkpoint is copied half written.
    this.copied = from.handle.workspace.lock.run(async () => {
      await copy(from.workspace, this.workspace, this.removal.signal);
      if (!isUntouched(from.handle)) throw new Error("Somebody has been in the workspace.");
    });
    this.ready = this.copied.then(() => this.detach(from.inputs));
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

  private async detach({ spec }: SandboxInputs): Promise<void> {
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
  const digestHome = (): Promise<string | null> =>
    control.run(HOME_DIGEST).then(
      ({ stdout }) => stdout.toString(),
      () => null,
    );
  const isOfBase = handle.execution.checkpoint === null;
  const home = await digestHome();
  return async () =>
    isOfBase &&
    home !== null &&
    isUntouched(handle) &&
    (await isOnlyAnInstall(handle)) &&
    (await digestHome()) === home;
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
  if (setup === null || ACTIVATES_IN_SUBFOLDER.test(setup)) return false;
  return NODE_INSTALL.test(setup) || setup === (await detectEnvironment(project.root)).setup;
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

/**
 * Whether a workspace that was set up at one commit serves a later one. A detected set-up that builds nothing
 * does while no dependency has changed. Any other is run for each commit.
 */
export async function serves(held: SetupKey, wanted: SetupKey, handle: TaskHandle): Promise<boolean> {
  if (held.backend !== wanted.backend || held.digest !== wanted.digest) return false;
  const { store, project, setup } = handle;
  const [from, to] = [held.commit, wanted.commit];
  if (from === to) return true;
  // Otherwise what a stranger's pull request installed could reach a task on main.
  if (!(await store.isAncestor(from, to))) return false;
  if (COMPILES.test(setup ?? "") || setup !== (await detectEnvironment(project.root)).setup) return false;
  if ((await store.changedFiles(from, to)).some((file) => DECLARES_DEPENDENCIES.test(file))) return false;
  if ((await store.ask(["grep", "--quiet", "-iE", BUILDS, to, "--", ...MANIFESTS])) !== null) return false;
  // Only a new clone brings submodules and LFS files.
  const marks = ["-e", "filter=lfs", "-e", "[submodule", to, "--", "*.gitattributes", ".gitmodules"];
  return (await store.ask(["grep", "--quiet", "--fixed-strings", ...marks])) === null;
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
