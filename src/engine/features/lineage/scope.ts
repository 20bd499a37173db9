import type { Git } from "../../services/git/git.ts";
import { findCommit } from "./attribution/objects.ts";
import type { RecordReader } from "./warehouse/reader.ts";
import type { Records } from "./warehouse/records.ts";
import type { JobInput, JobName, JobResult } from "./worker/process.ts";
import type { Workers } from "./worker/workers.ts";

const SHALLOW =
  "This clone is shallow, so older commits and their authors are missing. Run `git fetch --unshallow`, and then this again.";

/** One question's view: a repository, and the records to answer from. */
export class Scope<Reader extends RecordReader = Records> {
  readonly git: Git;
  readonly records: Reader;
  readonly #workers: Workers | null;
  readonly #checkout: Git;
  readonly #commits = new Map<string, Promise<string | null>>();
  #repository: Promise<string> | undefined;

  /** `history` is the checkout itself, or the engine's store. A scope inside a worker has no `workers`. */
  constructor(
    checkout: Git,
    records: Reader,
    { history, workers }: { history?: Git; workers: Workers | null },
  ) {
    this.#checkout = checkout;
    this.records = records;
    this.git = history ?? checkout;
    this.#workers = workers;
  }

  /** Does something whose cost grows with the files, in a worker that sees the same repository and records. */
  inWorker<Name extends JobName>(this: Scope, name: Name, input: JobInput<Name>): Promise<JobResult<Name>> {
    if (!this.#workers) throw new Error("A worker cannot start another.");
    const folders = { checkout: this.#checkout.folder, history: this.git.folder };
    return this.#workers.run({ name, input, ...folders }, this.records);
  }

  get repository(): Promise<string> {
    return (this.#repository ??= repositoryOf(this.#checkout));
  }

  /** For an answer that ran into the oldest commit of a shallow clone. */
  noteShallow(): void {
    this.records.note(SHALLOW);
  }

  /** Whether a record is about this repository. Forks and moved folders share commits, and not names. */
  async owns(repository: string, commit: string): Promise<boolean> {
    if (repository === (await this.repository)) return true;
    const found = this.#commits.get(commit) ?? findCommit(this.git, commit);
    this.#commits.set(commit, found);
    return (await found) !== null;
  }
}

/** What teammates know a repository by: `host/path` of its origin, however they reach it, or else its folder. */
export async function repositoryOf(checkout: Git): Promise<string> {
  const url = await checkout.ask(["config", "remote.origin.url"]);
  if (!url) return checkout.folder;
  return url
    .replace(/^[\w+]+:\/\/(?:[^/]*@)?([^/:]*)(?::\d+)?/, "$1")
    .replace(/^(?:[^/]*@)?([^/:]+):\/?/, "$1/")
    .replace(/(\.git)?\/*$/, "");
}
