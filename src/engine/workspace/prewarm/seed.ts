import { randomUUID } from "node:crypto";
import type { Backend } from "../../../sandbox/backend.ts";
import { openSandbox } from "../../../sandbox/open.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import { detectEnvironment } from "../../services/environment/detect.ts";
import { runInWorkspace } from "../../services/git/sandbox-git.ts";
import type { Provisions } from "../provisions.ts";
import type { TaskHandle } from "../task-handle.ts";
import type { Origin } from "./same-set-up.ts";
import { AHEAD_BRANCH, SEED_PREFIX } from "./untaken.ts";

const NODE_INSTALL = /^(npm (ci|install)|(pnpm|yarn|bun) install|yarn)( --?[\w=-]+)*$/;
/** Only the root's virtual environment is active in a fresh shell. */
const ACTIVATES_IN_SUBFOLDER = /\bcd (?!\.\.)((?!\bcd \.\.).)*\bactivate\b/;
/** Go counts its runs in the home folder, and needs none of that. */
const HOME_DIGEST = String.raw`
  cd && find . -path ./.config/go -prune -o -type f -exec cksum {} + -o -print | sort | cksum`;
/** So each copy is known for untaken from the moment that it appears, and says nothing of the first task. */
const DISOWN = `git branch --move "$1"; rm -rf .git/logs`;

type Copy = NonNullable<Backend["copyWorkspace"]>;

interface Source {
  handle: TaskHandle;
  workspace: string;
  report: string;
  provisions: Provisions;
}

/** A set-up workspace that is only ever copied. No agent comes near it. */
export class Seed {
  readonly workspace = `${SEED_PREFIX}${randomUUID()}`;
  readonly origin: Origin;
  /** What the set-up printed. */
  readonly report: string;
  /** Resolves once the handle may use its workspace again, and rejects if that did not stay untouched until then. */
  readonly copied: Promise<void>;
  /** Resolves once it may be copied from. */
  readonly planted: Promise<void>;
  readonly #copy: Copy;
  readonly #removal = new AbortController();
  #copies: Promise<unknown> = Promise.resolve();

  constructor(origin: Origin, copy: Copy, from: Source) {
    this.origin = origin;
    this.report = from.report;
    this.#copy = copy;
    // In the workspace's turn, so that no checkpoint is copied half written.
    this.copied = from.handle.workspace.lock.run(async () => {
      await copy(from.workspace, this.workspace, this.#removal.signal);
      if (!isUntouched(from.handle)) throw new Error("Somebody has been in the workspace.");
    });
    this.planted = this.copied.then(() => this.#disown(from.provisions));
  }

  copyTo(workspace: string, signal: AbortSignal): Promise<void> {
    const either = AbortSignal.any([signal, this.#removal.signal]);
    const copied = this.planted.then(() => this.#copy(this.workspace, workspace, either));
    this.#copies = Promise.allSettled([this.#copies, copied]);
    return copied;
  }

  /** Ends the copying first, which would not notice that files are missing. */
  async remove(): Promise<void> {
    this.#removal.abort();
    await Promise.allSettled([this.planted, this.#copies]);
    await this.origin.backend.removeWorkspace(this.workspace);
  }

  async #disown({ spec }: Provisions): Promise<void> {
    const options = { onProgress: () => undefined, signal: this.#removal.signal };
    const sandbox = await openSandbox(this.origin.backend, { ...spec, workspace: this.workspace }, options);
    await runInWorkspace(sandbox.control, "name the branch", DISOWN, { args: [AHEAD_BRANCH] }).finally(() =>
      sandbox.stop(),
    );
  }
}

/**
 * Call it before a set-up. After it, the function that it gives says whether a copy of the workspace is as good
 * as running it. That takes a plain install: any other set-up may set a variable or start a server.
 */
export async function watchSetUp(handle: TaskHandle, control: Control): Promise<() => Promise<boolean>> {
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
export function isUntouched({ journal, execution, task }: TaskHandle): boolean {
  return (
    execution.session === null &&
    journal.eventsOfType(task.id, "workspace.reset").length === 0 &&
    journal.eventsOfType(task.id, "shell.attached").length === 0 &&
    journal.eventsOfType(task.id, "setup.started").length === 1
  );
}

async function isOnlyAnInstall({ project, setup }: TaskHandle): Promise<boolean> {
  if (setup === null || ACTIVATES_IN_SUBFOLDER.test(setup)) return false;
  return NODE_INSTALL.test(setup) || setup === (await detectEnvironment(project.root)).setup;
}
