import type { Git } from "../repo/git.ts";
import { findCommit } from "./attribution/objects.ts";
import type { Records } from "./warehouse/records.ts";

const SHALLOW =
  "This clone is shallow, so older commits and their authors are missing. Run `git fetch --unshallow`, and then this again.";

/** One question's view: a repository, and the records to answer from. */
export class Scope {
  readonly git: Git;
  readonly records: Records;
  readonly #checkout: Git;
  readonly #commits = new Map<string, Promise<string | null>>();
  #repository: Promise<string> | undefined;

  /** `git` reads history: the checkout itself, or the engine's store. */
  constructor(checkout: Git, records: Records, git = checkout) {
    this.#checkout = checkout;
    this.records = records;
    this.git = git;
  }

  get repository(): Promise<string> {
    return (this.#repository ??= repositoryOf(this.#checkout));
  }

  /** For an answer that ran into the oldest commit of a shallow clone. */
  noteShallow(): void {
    if (!this.records.notices.includes(SHALLOW)) this.records.notices.push(SHALLOW);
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
