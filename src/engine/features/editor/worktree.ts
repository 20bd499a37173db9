import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { LOCAL_EXCLUDES } from "../../services/git/transfer.ts";
import type { Job } from "../../tasks/job.ts";

/** Files left by installs, tests and editors, which are safe to delete. */
export const DISPOSABLE_FILES = [...LOCAL_EXCLUDES, ".DS_Store", ".idea/", "*~"];
/** Vim's and Emacs's. They may hold what has not been saved yet. */
const SWAP_FILES = [".*.sw[a-p]", ".#*", "\\#*#"];

/**
 * A task's files for the person's editor. It is a worktree of the engine's store, where hooks and filters are off,
 * so checking out or committing there runs nothing that an agent wrote.
 */
export class Worktree extends Git {
  /** Names the commit that the person and the agent last had in common. All that differs from it is the person's. */
  private readonly syncedRef: string;

  constructor(private readonly job: Job) {
    super(path.join(job.folders.state, "worktrees", `${job.project.name}-${job.task.alias}`));
    this.syncedRef = `refs/tasks/${job.task.id}/editor`;
  }

  get exists(): boolean {
    return existsSync(path.join(this.folder, ".git"));
  }

  /** Two tasks may share a branch's name in the person's repository, but never an alias. */
  get branch(): string {
    return this.job.task.alias;
  }

  async create(commit: string): Promise<void> {
    const { store, repo } = this.job;
    const { name, email } = await identityOf(repo);
    await store.run(["config", "user.name", name]);
    await store.run(["config", "user.email", email]);
    await mkdir(path.join(store.folder, "info"), { recursive: true });
    const ownRules = await repo.gitPath("info/exclude");
    const rules = [...DISPOSABLE_FILES, ...SWAP_FILES, await readFile(ownRules, "utf8").catch(() => "")];
    await writeFile(path.join(store.folder, "info", "exclude"), rules.join("\n"));
    // git-lfs would fetch from a server that the agent names, and keep a file's content from the branch.
    await writeFile(path.join(store.folder, "info", "attributes"), "* -filter\n");
    await store.run(["worktree", "prune"]);
    // A folder that was deleted by hand leaves its branch, and the person's commits on it.
    const kept = await this.keptBranch();
    if (!kept) await this.markSynced(commit);
    await store.run(["worktree", "add", "--quiet", "-B", this.branch, this.folder, kept ?? commit]);
  }

  lastSynced(): Promise<string> {
    return this.job.store.run(["rev-parse", "--verify", this.syncedRef]);
  }

  async markSynced(commit: string): Promise<void> {
    await this.job.store.run(["update-ref", this.syncedRef, commit]);
  }

  /** The tree of the files as they are now. The index is left alone. */
  files(): Promise<string> {
    return this.job.store.withScratchFile(async (index) => {
      const env = { GIT_INDEX_FILE: index };
      await this.run(["read-tree", "HEAD"], { env });
      await this.run(["add", "--all"], { env });
      return this.run(["write-tree"], { env });
    });
  }

  /** The files that are neither tracked nor ignored. */
  untracked(): Promise<string[]> {
    return this.list(["ls-files", "-z", "--others", "--exclude-standard"]);
  }

  /** Why the worktree cannot be synced now, or null. */
  async blocker(): Promise<string | null> {
    if ((await this.ask(["symbolic-ref", "--quiet", "HEAD"])) !== `refs/heads/${this.branch}`)
      return `${this.folder} is not on its branch. Go back with \`git switch ${this.branch}\`.`;
    const isMerging =
      (await this.run(["ls-files", "--unmerged"])) !== "" || (await this.resolve("MERGE_HEAD")) !== null;
    return isMerging ? `A merge is under way in ${this.folder}. Finish or abort it.` : null;
  }

  /** Whether the person has edits or commits here that the agent has not been sent. */
  async hasUnsent(): Promise<boolean> {
    if (!this.exists) return (await this.keptBranch()) !== null;
    const changed = await this.run(["status", "--porcelain", "--untracked-files=normal"]);
    if (changed !== "") return true;
    const tips = await this.run(["rev-parse", "HEAD", `refs/heads/${this.branch}`]);
    const lastSynced = await this.lastSynced();
    return tips.split("\n").some((tip) => tip !== lastSynced);
  }

  async remove(): Promise<void> {
    const { store } = this.job;
    if (this.exists) {
      // Without --force, git itself refuses if a file has been saved since the last check.
      const { exitCode, stderr } = await store.attempt(["worktree", "remove", this.folder]);
      if (exitCode !== 0) throw new Failure(`${this.folder} could not be removed: ${stderr}`);
    }
    await store.run(["update-ref", "--stdin"], {
      input: `delete refs/heads/${this.branch}\ndelete ${this.syncedRef}\n`,
    });
  }

  private async keptBranch(): Promise<string | null> {
    const { store } = this.job;
    const tip = await store.resolve(`refs/heads/${this.branch}`);
    return tip === null || tip === (await store.resolve(this.syncedRef)) ? null : tip;
  }
}
