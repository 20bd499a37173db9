import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { Git } from "../../src/engine/services/git/git.ts";
import { copyCommit, Store } from "../../src/engine/services/git/store.ts";
import { findLanded } from "../../src/engine/features/cleanup/find-landed.ts";
import { withOverlay } from "../../src/engine/services/git/overlay.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

const lines = (changes = {}) =>
  Array.from({ length: 20 }, (_, at) => `${changes[at] ?? `line ${at}`}\n`).join("");
const FIXED = { a: lines({ 2: "the task's own line" }) };
const ADDED = { "new ü": "more\n" };

/** A repository with a task's branch of two commits. Returns the subject of the commit in which it is found. */
async function foundAfter(history, { before = () => undefined, work = [FIXED, ADDED] } = {}) {
  const folder = scratchFolder("odd: name");
  const root = path.join(folder, "repo");
  writeFiles(root, { a: lines(), b: "b\n" });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@example.com", ...args], {
      cwd: root,
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  function commit(files, subject = "Change") {
    for (const [name, text] of Object.entries(files))
      if (text === null) rmSync(path.join(root, name));
      else writeFiles(root, { [name]: text });
    git("add", "--all");
    git("commit", "--quiet", "--message", subject);
  }
  git("init", "--quiet", "--initial-branch=main");
  commit({});
  before({ git, commit });
  const base = git("rev-parse", "HEAD");
  git("switch", "--quiet", "--create", "task");
  for (const files of work) commit(files, "Work");
  const head = git("rev-parse", "HEAD");
  const [repo, store] = [new Git(root), new Store(folder, "project")];
  await store.create("sha1");
  await copyCommit(repo, store, head);
  git("switch", "--quiet", "main");
  const squash = () => (git("merge", "--squash", "task"), commit({}, "Squash"));
  history({ git, commit, squash });

  const task = { head, base: { commit: base }, landed: null, merging: null, createdAt: Date.now() };
  const branch = { tip: git("rev-parse", "main"), seen: undefined };
  const found = await withOverlay(store, repo, (both) =>
    findLanded(repo, both, [{ task, head, wasScanned: false }], branch),
  );
  return found.has(task) ? git("log", "-1", "--format=%s", found.get(task)) : null;
}

test("a squash is found after the branch has moved before it, and rewritten the same line after it", async () => {
  const found = await foundAfter(({ git, commit, squash }) => {
    commit({ a: lines({ 15: "theirs" }) });
    squash();
    commit({ a: lines({ 2: "rewritten", 15: "theirs" }) });
    git("branch", "-D", "task");
    git("reflog", "expire", "--expire=now", "--all");
    git("prune", "--expire=now");
  });
  expect(found).toBe("Squash");
});

test("a rebase is found, and so is a squash that only deletes", async () => {
  const rebase = ({ git, commit }) => (commit({ b: "moved\n" }), git("cherry-pick", "main..task"));
  expect(await foundAfter(rebase)).toBe("Work");
  expect(await foundAfter(({ squash }) => squash(), { work: [{ b: null }] })).toBe("Squash");
});

test.for([
  ["half of the work", ({ commit }) => commit(FIXED)],
  [
    "the same line, and other content in its new file",
    ({ commit }) => commit({ ...FIXED, "new ü": "less\n" }),
  ],
  [
    "the same line in another place",
    ({ commit }) => commit({ ...ADDED, a: lines({ 9: "the task's own line" }) }),
  ],
  ["a squash that was reverted", ({ git, squash }) => (squash(), git("revert", "--no-edit", "HEAD"))],
  [
    "a merge that dropped the work",
    ({ git }) => git("merge", "--no-edit", "--strategy=ours", "--no-ff", "task"),
  ],
  [
    "a merge driver that keeps one side",
    ({ git, commit }) => {
      git("config", "merge.ours.driver", "true");
      commit({ ...ADDED, ".gitattributes": "a merge=ours\n", a: lines({ 9: "the task's own line" }) });
    },
  ],
])("%s is no landing", async ([, history]) => {
  expect(await foundAfter(history)).toBe(null);
});

test("a task that reverts a commit is not found in the history before that commit", async () => {
  const before = ({ commit }) => (commit({ b: "good\n" }), commit({ b: "bad\n" }));
  const options = { before, work: [{ b: "good\n" }] };
  expect(await foundAfter(({ commit }) => commit({ b: "worse\n" }), options)).toBe(null);
});
