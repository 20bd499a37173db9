import { chmodSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { takeBase } from "../../src/engine/services/git/base.ts";
import { bash, say } from "../../src/standin/script.ts";
import { at } from "../faults/checkouts.ts";
import { direct } from "../support/direct.ts";
import { createWorld, scratchFolder, writeFiles } from "../support/world.ts";
import { newRepository, newStore, repositoryAt } from "./repositories.ts";

/** What a task would take along, as `STATUS path` with the content. Fails if the repository changes at all. */
async function taken({ repo, root }) {
  const gitFolder = path.join(root, ".git");
  const look = () =>
    readdirSync(gitFolder, { recursive: true })
      .filter((name) => statSync(path.join(gitFolder, name)).isFile())
      .map((name) => [name, name.startsWith("sharedindex") || statSync(path.join(gitFolder, name)).mtimeMs]);
  const [before, store] = [look(), newStore()];
  const { commit, includesUncommitted } = await takeBase(repo, store, "task", true);
  expect(look()).toEqual(before);
  await store.run(["fsck", "--connectivity-only"]);
  if (!includesUncommitted) return {};
  const fields = await store.listBytes(["diff-tree", "-r", "-z", `${commit}^`, commit]);
  const changes = {};
  for (let n = 0; n < fields.length; n += 2) {
    const [, mode, , id] = fields[n].split(" ");
    changes[fields[n + 1]] =
      Number(mode) === 0
        ? null
        : `${mode === "100644" ? "" : `${mode} `}${await store.run(["cat-file", "blob", id])}`;
  }
  return changes;
}

const old = (...names) => Object.fromEntries(names.map((name) => [name, "old\n"]));

test.for([[[]], [["--split-index"]]])(
  "takes what git status shows, and nothing that it hides %j",
  async (flags) => {
    const made = newRepository(
      old("skipped", "assumed", "both", "untracked", "deleted", "gone", "part", "mode", "dir/x", "file"),
    );
    const { root, git } = made;
    git("update-index", ...flags);
    git("config", "core.fileMode", "false");
    writeFiles(root, {
      ".git/info/exclude": "*.log\nuntracked\n",
      both: "staged",
      part: "staged",
      "forced.log": "forced",
    });
    writeFiles(root, { intended: "later", brief: "x" });
    git("add", "--force", "both", "part", "forced.log", "brief");
    git("add", "--intent-to-add", "intended");
    git("update-index", "--skip-worktree", "skipped", "both");
    git("update-index", "--assume-unchanged", "assumed");
    git("rm", "--quiet", "--cached", "untracked");
    git("rm", "--quiet", "deleted");
    for (const name of ["gone", "brief", "dir", "file"]) rmSync(path.join(root, name), { recursive: true });
    symlinkSync("file", path.join(root, "dir"));
    writeFiles(root, {
      skipped: "password",
      assumed: "password",
      both: "password",
      untracked: "password",
      "other.log": "password",
    });
    writeFiles(root, { part: "whole", "file/x": "inner" });
    writeFileSync(at(root, "caf\xe9"), "bytes");
    chmodSync(path.join(root, "mode"), 0o755);
    expect(await taken(made)).toEqual({
      ...{ both: "staged", part: "whole", "forced.log": "forced", intended: "later", "caf\xe9": "bytes" },
      ...{
        untracked: null,
        deleted: null,
        gone: null,
        "dir/x": null,
        dir: "120000 file",
        file: null,
        "file/x": "inner",
      },
    });
  },
);

test("a sparse checkout deletes nothing, line ends are git's, and hidden untracked files stay", async () => {
  const made = newRepository(old("in/a", "in/b", "out/c"));
  made.git("sparse-checkout", "set", "--sparse-index", "in");
  made.git("config", "core.autocrlf", "true");
  made.git("config", "core.safecrlf", "true");
  writeFiles(made.root, { "in/a": "one\r\ntwo\r\n", "in/b": "old\r\n", "far/new": "new\n" });
  expect(await taken(made)).toEqual({ "in/a": "one\ntwo", "far/new": "new" });
  made.git("config", "status.showUntrackedFiles", "no");
  expect(await taken(made)).toEqual({ "in/a": "one\ntwo" });
});

test("unmerged files come as they are on disk, and a repository needs no commit", async () => {
  const made = newRepository(old("both", "theirs-deleted"));
  made.git("switch", "--quiet", "--create", "other");
  made.git("rm", "--quiet", "theirs-deleted");
  made.commit({ both: "theirs\n" });
  made.git("switch", "--quiet", "main");
  made.commit({ both: "ours\n", "theirs-deleted": "ours\n" });
  expect(() => made.git("merge", "other")).toThrow();
  expect(await taken(made)).toEqual({ both: expect.stringContaining("<<<<<<<") });

  const empty = repositoryAt(scratchFolder());
  empty.git("init", "--quiet");
  writeFiles(empty.root, { loose: "1" });
  expect(await taken(empty)).toEqual({ loose: "1" });
  writeFiles(empty.root, { staged: "2" });
  empty.git("add", "staged");
  expect(await taken(empty)).toEqual({ loose: "1", staged: "2" });
});

test("a hidden password reaches no agent and no commit, and a partly staged file keeps its staged version", async () => {
  const world = await createWorld({
    files: { config: "password=\n", a: "1\n" },
    plays: {
      Work: [bash("cat config a; echo 4 >> a"), say("Done.")],
      What: [bash("cat config a"), say("That.")],
    },
  });
  const engine = direct(world);
  world.git("update-index", "--skip-worktree", "config");
  writeFiles(world.repo, { config: "password=hunter2\n", a: "2\n" });
  world.git("add", "a");
  writeFiles(world.repo, { a: "3\n" });
  await world.json("run", "Work", "--include-uncommitted");
  await engine.run("What is here?", { mode: "question" });
  expect([world.heard("t1"), world.heard("t2")]).toEqual(["password=\n3\n", "password=\n3\n"]);

  await expect(engine.request("task.land", { task: "t1" })).rejects.toThrow("a is partly staged");
  expect([world.git("show", ":a"), world.read("a")]).toEqual(["2", "3\n"]);
  world.git("add", "a");
  await engine.request("task.land", { task: "t1" });
  expect([
    world.read("a"),
    world.read("config"),
    world.git("show", "HEAD:config"),
    world.git("ls-files", "-v"),
  ]).toEqual(["3\n4\n", "password=hunter2\n", "password=", "H a\nS config"]);
});
