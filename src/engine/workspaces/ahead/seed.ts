import { randomUUID } from "node:crypto";
import type { Backend } from "../../../sandbox/backend.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import { detectEnvironment } from "../../environment/detect.ts";
import type { Job } from "../../tasks/job.ts";
import type { Origin } from "./same-set-up.ts";
import { SEED_PREFIX } from "./untaken.ts";

const NODE_INSTALL = /^(npm (ci|install)|(pnpm|yarn|bun) install|yarn)( --?[\w=-]+)*$/;
/** Only the root's virtual environment is active in a fresh shell. */
const ACTIVATES_IN_SUBFOLDER = /\bcd .*\bactivate\b/;

type Copy = NonNullable<Backend["copyWorkspace"]>;

/** A set-up workspace that is only ever copied. No sandbox runs on it, so no agent can change it. */
export class Seed {
  readonly workspace = `${SEED_PREFIX}${randomUUID()}`;
  readonly origin: Origin;
  /** What the set-up printed. */
  readonly report: string;
  /** Resolves once it is whole, and rejects if the job's workspace did not stay untouched until then. */
  readonly planted: Promise<void>;
  readonly #copy: Copy;
  readonly #removal = new AbortController();
  #copies: Promise<unknown> = Promise.resolve();

  constructor(origin: Origin, copy: Copy, from: { job: Job; workspace: string; report: string }) {
    this.origin = origin;
    this.report = from.report;
    this.#copy = copy;
    this.planted = copy(from.workspace, this.workspace, this.#removal.signal).then(() => {
      if (!isUntouched(from.job)) throw new Error("Somebody has been in the workspace.");
    });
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
}

/**
 * Call it before a set-up. After it, the function that it gives says whether a copy of the workspace is as good
 * as running it. That takes a plain install: any other set-up may set a variable or start a server.
 */
export async function watchSetUp(job: Job, control: Control): Promise<() => Promise<boolean>> {
  const listHome = (): Promise<string | null> =>
    control.run("find ~ | sort | cksum").then(
      ({ stdout }) => stdout.toString(),
      () => null,
    );
  const home = await listHome();
  return async () =>
    home !== null && isUntouched(job) && (await isOnlyAnInstall(job)) && (await listHome()) === home;
}

/** It holds the task's base commit and what one run of the set-up made of it. */
function isUntouched({ engine: { journal }, execution, task }: Job): boolean {
  return (
    execution.checkpoint === null &&
    execution.session === null &&
    journal.eventsOfType(task.id, "shell.attached").length === 0 &&
    journal.eventsOfType(task.id, "setup.started").length === 1
  );
}

async function isOnlyAnInstall({ project, setup }: Job): Promise<boolean> {
  if (setup === null || ACTIVATES_IN_SUBFOLDER.test(setup)) return false;
  return NODE_INSTALL.test(setup) || setup === (await detectEnvironment(project.root)).setup;
}
