import { getOrCompute } from "../../../base/maps.ts";
import { SKIP_REASONS } from "../../../services/git/diff.ts";
import type { Git } from "../../../services/git/git.ts";
import type { RecordReader } from "../warehouse/reader.ts";
import { findCommit, MAX_MATCHED_LINES } from "./objects.ts";

export const MAX_WORKER_MB = 512;
export const MAX_WORKER_MINUTES = 2;

/** Why a file's lines were not attributed. Each ends a sentence, and the warehouse stores it verbatim. */
export const REASONS = {
  ...SKIP_REASONS,
  length: `the file has over ${MAX_MATCHED_LINES.toLocaleString("en-US")} lines`,
  memory: `following the lines took over ${MAX_WORKER_MB} MB of memory`,
  time: `following the lines took over ${MAX_WORKER_MINUTES} minutes`,
};

const SHALLOW =
  "This clone is shallow, so older commits and their authors are missing. Run `git fetch --unshallow`, and then this again.";

/** A repository and the records to answer from. This much is all that a worker has. */
export class BaseScope<Reader extends RecordReader = RecordReader> {
  private readonly commits = new Map<string, Promise<string | null>>();
  private repositoryName: Promise<string> | undefined;

  /** Commits are read from `git`: the checkout itself, or the engine's store. */
  constructor(
    readonly checkout: Git,
    readonly records: Reader,
    readonly git = checkout,
  ) {}

  get repository(): Promise<string> {
    return (this.repositoryName ??= repositoryOf(this.checkout));
  }

  /** For an answer that ran into the oldest commit of a shallow clone. */
  noteShallow(): void {
    this.records.note(SHALLOW);
  }

  /** Whether a record is about this repository. Forks and moved folders share commits, and not names. */
  async owns(repository: string, commit: string): Promise<boolean> {
    if (repository === (await this.repository)) return true;
    return (await getOrCompute(this.commits, commit, () => findCommit(this.git, commit))) !== null;
  }
}

/** Work on lines that was stopped at a limit. Its message is one of `REASONS`. */
export class OverLimit extends Error {}

/** A repository's name across a team: `host/path` of its origin, however they reach it, or else its folder. */
export async function repositoryOf(checkout: Git): Promise<string> {
  const url = await checkout.ask(["config", "remote.origin.url"]);
  if (!url) return checkout.folder;
  return url
    .replace(/^[\w+]+:\/\/(?:[^/]*@)?([^/:]*)(?::\d+)?/, "$1")
    .replace(/^(?:[^/]*@)?([^/:]+):\/?/, "$1/")
    .replace(/(\.git)?\/*$/, "");
}
