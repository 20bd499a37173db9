import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import path from "node:path";
import { onTestFinished } from "vitest";
import { takeBase } from "../../src/engine/services/git/base.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { fetchSnapshot } from "../../src/engine/services/git/snapshot.ts";
import { Store } from "../../src/engine/services/git/store.ts";
import { cloneInto } from "../../src/engine/services/git/transfer.ts";
import { engineOn } from "../sandbox/harness.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

const SETTINGS = ["user.name=Test", "user.email=test@example.com", "protocol.file.allow=always"];

/** The repository that is at `root`, or will be. */
export function repositoryAt(root: string) {
  const git = (...args: string[]) =>
    execFileSync("git", [...SETTINGS.flatMap((setting) => ["-c", setting]), ...args], {
      cwd: root,
      encoding: "utf8",
      stdio: "pipe",
      env: { ...process.env, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" },
    }).trimEnd();
  const commit = (files = {}) => {
    writeFiles(root, files);
    git("add", "--all");
    git("commit", "--quiet", "--allow-empty", "--message", "Change");
    return git("rev-parse", "HEAD");
  };
  return { root, git, commit, repo: new Git(root) };
}

export function newRepository(files = {}) {
  const made = repositoryAt(path.join(scratchFolder(), "repo"));
  mkdirSync(made.root);
  made.git("init", "--quiet", "--initial-branch=main");
  made.commit(files);
  return made;
}

export const newStore = () => new Store(scratchFolder(), "project");

/** Starts a task's clone of the repository in a real sandbox. */
export async function cloneOf(repo: Git, { store = newStore(), includeUncommitted = false } = {}) {
  const { commit: base } = await takeBase(repo, store, "task", includeUncommitted);
  const sandbox = await (await engineOn({ name: "bubblewrap", dockerWorkspaces: "auto" })).open();
  onTestFinished(() => sandbox.stop());
  const { control } = sandbox;
  const clone = (head: string, files: string | null) =>
    cloneInto(control, store, {
      head,
      files,
      branch: "work",
      identity: { name: "Agent", email: "agent@example.com" },
    });
  await clone(base, base);
  let checkpoint: string | null = null;
  return {
    ...{ store, base, control, clone },
    snapshot: async () =>
      (checkpoint = await fetchSnapshot(control, store, { base, head: null, checkpoint })),
    async run(script: string) {
      const { stdout, stderr, exitCode } = await control.run(`set -e; ${script}`);
      if (exitCode !== 0) throw new Error(stderr);
      return stdout.toString().trimEnd();
    },
  };
}
