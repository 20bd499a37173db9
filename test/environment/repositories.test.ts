import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import path from "node:path";
import { describe, expect, test, vi } from "vitest";
import { recentSubjects } from "../../src/engine/services/git/subjects.ts";
import { takeBase } from "../../src/engine/services/git/base.ts";
import { exportBranch } from "../../src/engine/services/git/branch.ts";
import { repositoryNotices } from "../../src/engine/services/git/checkout.ts";
import { refuseNestedWork } from "../../src/engine/services/git/submodules.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { cloneOf, newRepository, newStore, repositoryAt } from "./repositories.ts";

function cloned(origin, ...flags) {
  const root = path.join(scratchFolder(), "clone");
  origin.git("clone", "--quiet", ...flags, `file://${origin.root}`, root);
  return repositoryAt(root);
}

function withHistory() {
  const origin = newRepository({ "a.txt": "one\n", "deep/b.txt": "deep\n" });
  origin.git("config", "uploadpack.allowFilter", "true");
  origin.git("tag", "--annotate", "--message", "First", "v1.0");
  origin.commit({ "a.txt": "two\n" });
  origin.commit({ "a.txt": "three\n" });
  return origin;
}

describe("kinds of checkout", () => {
  const kinds = {
    "a shallow clone": (origin) => cloned(origin, "--depth=1"),
    "a blobless clone": (origin) => cloned(origin, "--filter=blob:none"),
    "a treeless clone": (origin) => cloned(origin, "--filter=tree:0"),
    "a sparse checkout": (origin) => cloned(origin, "--sparse"),
    "a linked worktree": (origin) => {
      const root = path.join(scratchFolder(), "linked");
      origin.git("worktree", "add", "--quiet", root);
      return repositoryAt(root);
    },
  };

  test.each(Object.keys(kinds))("work in %s comes back on a branch, also for a second task", async (kind) => {
    const person = kinds[kind](withHistory());
    const store = newStore();
    for (const branch of ["first", "second"]) {
      const { run, snapshot } = await cloneOf(person.repo, { store });
      expect(await run("cat a.txt deep/b.txt; git log --oneline > /dev/null; echo new > new.txt")).toBe(
        "three\ndeep",
      );
      await exportBranch(store, person.repo, branch, await snapshot());
      expect(person.git("diff", "--name-only", "HEAD", branch)).toBe("new.txt");
      person.commit({ "later.txt": branch });
    }
  });

  test("a blobless clone shows its style of subjects, and an empty repository none", async () => {
    const origin = withHistory();
    origin.git("commit", "--quiet", "--allow-empty", "--message", "fix(laps): count the last one (#12)");
    const [latest] = await recentSubjects(kinds["a blobless clone"](origin).repo);
    expect(latest).toBe("fix(laps): count the last one");
    origin.git("checkout", "--quiet", "--orphan", "new");
    expect(await recentSubjects(origin.repo)).toEqual([]);
  });

  test("a partial clone that lacks files is refused with a way out, and leaves no store", async () => {
    const origin = withHistory();
    const person = cloned(origin, "--filter=blob:none", "--sparse");
    const store = newStore();
    person.git("remote", "set-url", "origin", "file:///nowhere");
    await expect(takeBase(person.repo, store, "task", false)).rejects.toThrow(/partial clone.*git archive/);
    expect(existsSync(store.folder)).toBe(false);

    person.git("remote", "set-url", "origin", `file://${origin.root}`);
    person.git("archive", "HEAD");
    expect(await (await cloneOf(person.repo)).run("cat deep/b.txt")).toBe("deep");
  });

  const marks = {
    "promisor packs": (origin) => cloned(origin, "--filter=blob:limit=1m"),
    "its config alone": (origin) => {
      const person = cloned(origin);
      person.git("config", "remote.origin.promisor", "true");
      return person;
    },
  };
  test.each(Object.keys(marks))(
    "a whole clone that is partial by %s keeps history and tags",
    async (mark) => {
      const { run } = await cloneOf(marks[mark](withHistory()).repo);
      expect(await run("git rev-list --count HEAD; git tag; git show v1.0:a.txt")).toBe("3\nv1.0\none");
    },
  );

  test("a partial clone fetches nothing, and has history once it has got its objects", async () => {
    const person = cloned(withHistory(), "--filter=blob:none");
    const store = newStore();
    const before = person.git("count-objects", "-v");
    expect(await (await cloneOf(person.repo, { store })).run("git rev-list --count HEAD")).toBe("1");
    expect(person.git("count-objects", "-v")).toBe(before);

    person.git("log", "--patch");
    expect(await (await cloneOf(person.repo, { store })).run("git rev-list --count HEAD; git tag")).toBe(
      "3\nv1.0",
    );
  });

  test("tags in the history come along, and no others", async () => {
    const person = withHistory();
    person.git("tag", "light", "HEAD^");
    person.git("tag", "elsewhere", person.git("commit-tree", "HEAD^{tree}", "-m", "Aside"));
    const { run } = await cloneOf(person.repo);
    expect(await run("git tag")).toBe("light\nv1.0");
    expect(await run("git describe")).toBe(person.git("describe"));
  });

  test("what installing leaves behind stays out of a snapshot", async () => {
    const { run, snapshot, store, base } = await cloneOf(newRepository().repo);
    await run(
      "for d in node_modules .venv src/a.egg-info src/__pycache__ src; do mkdir -p $d; touch $d/x; done",
    );
    expect(await store.changedFiles(base, await snapshot())).toEqual(["src/x"]);
  });
});

describe("submodules", () => {
  function withSubmodules() {
    const library = newRepository({ "library.txt": "library\n" });
    library.git("submodule", "add", newRepository({ "inner.txt": "inner\n" }).root, "inner");
    library.commit();
    const person = newRepository({ "a.txt": "a\n" });
    person.git("submodule", "add", library.root, "third party/library");
    person.commit();
    person.git("submodule", "update", "--init", "--recursive");
    return person;
  }
  const LIBRARY = "'third party/library'";

  test("nested ones are filled from the person's copies, and work beside them is delivered", async () => {
    const { run, snapshot, store, base, clone } = await cloneOf(withSubmodules().repo);
    const read = `cat ${LIBRARY}/library.txt ${LIBRARY}/inner/inner.txt`;
    expect(await run(`${read}; git status --porcelain`)).toBe("library\ninner");
    expect(await run("git submodule update --init --recursive; git submodule status --recursive")).toMatch(
      /^ \w+ .*\n \w+ .*$/,
    );

    await run("echo b > b.txt");
    const result = await snapshot();
    await refuseNestedWork(store, base, result);
    expect(await store.changedFiles(base, result)).toEqual(["b.txt"]);
    await clone(result, result);
    expect(await run(`${read} b.txt`)).toBe("library\ninner\nb");
  });

  test.each([
    ["an edit", `echo more >> ${LIBRARY}/library.txt`],
    ["a new file in a nested one", `touch ${LIBRARY}/inner/new.txt`],
    ["a commit", `git -C ${LIBRARY} commit --quiet --allow-empty --message Mine`],
  ])("%s inside one is reported", async (_, change) => {
    const { run, snapshot, store, base } = await cloneOf(withSubmodules().repo);
    await run(change);
    await expect(refuseNestedWork(store, base, await snapshot())).rejects.toThrow(
      "submodule third party/library cannot be delivered",
    );
  });

  test("one that is not initialised is named, and a file put into its folder is reported", async () => {
    const person = cloned(withSubmodules());
    expect(await repositoryNotices(person.repo)).toEqual([
      expect.stringMatching(/not initialised.*third party\/library/),
    ]);
    const { run, snapshot, store, base } = await cloneOf(person.repo);
    await refuseNestedWork(store, base, await snapshot());
    await run(`touch ${LIBRARY}/new.txt`);
    await expect(refuseNestedWork(store, base, await snapshot())).rejects.toThrow("cannot be delivered");
  });

  test("one that lacks its commit is refused, and leaves no store", async () => {
    const person = withSubmodules();
    person.git("update-index", "--cacheinfo", `160000,${"1".repeat(40)},third party/library`);
    person.git("commit", "--message", "Move on");
    const store = newStore();
    await expect(takeBase(person.repo, store, "task", false)).rejects.toThrow("git submodule update");
    expect(existsSync(store.folder)).toBe(false);
  });

  test("a repository that the agent makes is reported until it is mended", async () => {
    const { run, snapshot, store, base } = await cloneOf(newRepository().repo);
    await run(
      "git init -q app; cd app; touch x; git add x; git -c user.name=A -c user.email=a@b commit -qm X",
    );
    await expect(refuseNestedWork(store, base, await snapshot())).rejects.toThrow(
      "app is a git repository of its own",
    );
    await run("rm -rf app/.git");
    await refuseNestedWork(store, base, await snapshot());
    expect(await store.changedFiles(base, await snapshot())).toEqual(["app/x"]);
  });

  test("an untracked repository of the person's is not taken along as a dangling link", async () => {
    const person = newRepository();
    newRepository().git("clone", ".", path.join(person.root, "other"));
    await expect(takeBase(person.repo, newStore(), "task", true)).rejects.toThrow(
      "other is a git repository of its own",
    );
  });
});

describe("LFS", () => {
  const oidOf = (content) => createHash("sha256").update(content).digest("hex");
  const pointerTo = (content) =>
    `version https://git-lfs.github.com/spec/v1\noid sha256:${oidOf(content)}\nsize ${content.length}\n`;

  test("fetched files have their content and do not look changed; the rest are pointers, with a notice", async () => {
    const person = newRepository({
      ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n",
      "data/a b.bin": pointerTo("fetched"),
      "far.bin": pointerTo("not fetched"),
    });
    const oid = oidOf("fetched");
    writeFiles(person.root, { [`.git/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`]: "fetched" });
    expect(await repositoryNotices(person.repo)).toContainEqual(
      expect.stringContaining("only the pointer of 1 Git LFS file"),
    );

    const { run, snapshot, store, base, clone } = await cloneOf(person.repo);
    expect(await run("cat 'data/a b.bin'; git status --porcelain")).toBe("fetched");
    expect(await run("cat far.bin")).toContain("oid sha256:");
    expect(await run("rm -r data; git checkout --quiet .; cat data/*; touch data/*")).toBe("fetched");
    await clone(base, null);
    expect(await store.changedFiles(base, await snapshot())).toEqual([]);

    await run("echo changed > 'data/a b.bin'");
    expect(await store.readFile(await snapshot(), "data/a b.bin")).toBe("changed");
  });

  test("a plain repository has no notices", async () => {
    expect(await repositoryNotices(newRepository({ "a.txt": "a" }).repo)).toEqual([]);
  });
});

test("a checkpoint onto a full disk fails as such, and the next one works", async () => {
  const { store, run, snapshot } = await cloneOf(newRepository({ "a.txt": "a" }).repo);
  await run("head -c 1M /dev/urandom > large");
  vi.spyOn(store, "withScratchFile").mockImplementationOnce((use) => use("/dev/full"));
  await expect(snapshot()).rejects.toMatchObject({ code: "ENOSPC" });
  expect(await store.run(["cat-file", "-s", `${await snapshot()}:large`])).toBe(`${2 ** 20}`);
});
