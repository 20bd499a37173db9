import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { readObjects } from "../../src/engine/features/lineage/attribution/objects.ts";
import { entriesOf, treeWith } from "../../src/engine/services/git/commits.ts";
import { ENGINE_IDENTITY, Git } from "../../src/engine/services/git/git.ts";
import { mergeInSparseCheckout } from "../../src/engine/services/git/merge-fallback.ts";
import { mergeTrees } from "../../src/engine/services/git/merge.ts";
import { sizesOf } from "../../src/engine/services/git/patch.ts";
import { Store } from "../../src/engine/services/git/store.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { pathWith } from "./programs.ts";

// Here the machine's git plays git 2.34. .ci/full names a real one in OLD_GIT.
const GIT = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
const OLD_GIT = process.env.OLD_GIT
  ? `exec ${process.env.OLD_GIT} "$@"`
  : `case " $* " in *" merge-tree "*) exit 129 ;; esac; exec ${GIT} "$@"`;

afterEach(() => vi.unstubAllEnvs());

async function newStore(format = "sha1") {
  const store = new Store(scratchFolder(), "project");
  await store.create(format);
  return store;
}

/** A file is its text, a mode and its text, or null for none. Names are bytes. */
async function commitOf(store, files, parent?) {
  const entries = [];
  for (const [path, file] of Object.entries(files).filter(([, file]) => file !== null)) {
    const [mode, input] = Array.isArray(file) ? file : ["100644", file];
    const blob = mode === "160000" ? input : await store.run(["hash-object", "-w", "--stdin"], { input });
    entries.push({ path, mode, blob });
  }
  return store.commit(await treeWith(store, null, entries), parent ? [parent] : [], "Files", ENGINE_IDENTITY);
}

async function sidesOf(store, base, ours, theirs) {
  const from = await commitOf(store, base);
  return [
    from,
    await commitOf(store, { ...base, ...ours }, from),
    await commitOf(store, { ...base, ...theirs }, from),
  ];
}

/** Merges with each git, expects the same of both but for the name of a side, and returns it. */
async function mergeBothWays(store, sides) {
  const unnamed = (text) => text.replace(/(?<=~|[<|>]{7} )(HEAD|[0-9a-f]{7,64})/g, "SIDE");
  async function merge() {
    const { tree, conflictsAsBytes, versions } = await mergeTrees(store, ...sides);
    const files = {};
    for (const { path, mode, blob } of await entriesOf(store, tree)) {
      const text = mode === "160000" ? blob : await store.run(["cat-file", "blob", blob]);
      files[unnamed(path)] = `${mode} ${unnamed(text)}`;
    }
    return {
      files,
      conflicts: conflictsAsBytes.map(unnamed),
      versions: unnamed(JSON.stringify([...versions])),
    };
  }
  const current = await merge();
  const { PATH } = process.env;
  vi.stubEnv("PATH", pathWith({ git: OLD_GIT }));
  expect(await merge()).toEqual(current);
  vi.stubEnv("PATH", PATH);
  return current;
}

const lines = (name, first = "first", last = "last") => `${first}\n${`${name}\n`.repeat(20)}${last}\n`;

test.each(["sha1", "sha256"])("both gits merge renames, modes and lines alike, in %s", async (format) => {
  const store = await newStore(format);
  const sides = await sidesOf(
    store,
    { old: lines("a"), script: lines("b"), gone: "x" },
    {
      old: null,
      "sub/new": lines("a", "ours"),
      script: ["100755", lines("b")],
      link: ["120000", "/nowhere"],
    },
    { old: lines("a", "first", "theirs"), script: lines("b", "theirs"), gone: null },
  );
  expect(await mergeBothWays(store, sides)).toEqual({
    conflicts: [],
    versions: "[]",
    files: {
      link: "120000 /nowhere",
      script: `100755 ${lines("b", "theirs").trim()}`,
      "sub/new": `100644 ${lines("a", "ours", "theirs").trim()}`,
    },
  });
});

test("both gits find every kind of conflict alike", async () => {
  const store = await newStore();
  const odd = "odd \n\xe9";
  const each = (text) => ({
    text: `${text}\n`,
    [odd]: `${text}\n`,
    binary: `\0${text}`,
    link: ["120000", text],
    module: ["160000", String(text.length).repeat(40)],
  });
  const sides = await sidesOf(
    store,
    { ...each("was"), removed: "a\n", moved: lines("m"), "lib/one": lines("1"), kind: "k\n" },
    {
      ...each("ours"),
      removed: null,
      moved: null,
      here: lines("m"),
      clash: "file\n",
      added: "1\n",
      "lib/one": null,
      "src/one": lines("1"),
      kind: ["120000", "k"],
    },
    {
      ...each("theirs"),
      removed: "b\n",
      moved: null,
      there: lines("m"),
      "clash/in": "in\n",
      added: "2\n",
      "lib/two": "2\n",
      kind: "l\n",
    },
  );
  const { files, conflicts } = await mergeBothWays(store, sides);
  expect(conflicts).toEqual([
    ...["added", "binary", "clash~SIDE", "here", "kind", "kind~SIDE", "link", "module", "moved", odd],
    ...["removed", "src/two", "text", "there"],
  ]);
  expect(files.text).toBe("100644 <<<<<<< SIDE\nours\n=======\ntheirs\n>>>>>>> SIDE");
});

test("both gits merge a side that changes nothing, and in a shallow store", async () => {
  const store = await newStore();
  const lost = await commitOf(store, {});
  const from = await commitOf(store, { a: "1" }, lost);
  const changed = await commitOf(store, { a: "2" }, from);
  writeFileSync(path.join(store.folder, "shallow"), `${from}\n`);
  execFileSync("rm", ["-f", path.join(store.objectsFolder, lost.slice(0, 2), lost.slice(2))]);
  for (const sides of [
    [from, changed, from],
    [from, from, changed],
    [from, changed, changed],
  ])
    expect((await mergeBothWays(store, sides)).files).toEqual({ a: "100644 2" });
});

test("with neither git do an agent's attributes or the person's settings start a program or leave a file", async () => {
  const [store, home, temporary] = [await newStore(), scratchFolder(), scratchFolder()];
  const program = path.join(pathWith({ spy: `touch ${home}/ran` }).split(":")[0], "spy");
  const hooks = ["post-merge", "pre-merge-commit", "post-index-change", "reference-transaction"];
  const hooksPath = pathWith(Object.fromEntries(hooks.map((name) => [name, program]))).split(":")[0];
  writeFileSync(
    path.join(home, ".gitconfig"),
    `[filter "spy"]\nclean=${program}\nsmudge=${program}\nrequired\n[merge "spy"]\ndriver=${program}
    [core]\nhooksPath=${hooksPath}\nfsmonitor=${program}\nautocrlf\n[user]\nuseConfigOnly\n[rerere]\nenabled
    [merge]\nff=only\nverifySignatures\nautoStash\nconflictStyle=diff3\n[commit]\ngpgSign\n`,
  );
  const attributes = (text) => ({
    ".gitattributes": `a filter=spy merge=spy\nb merge=union\n# ${text}\n`,
    a: `${text}\n`,
    b: `${text}\n`,
  });
  const sides = await sidesOf(store, attributes("was"), attributes("ours"), attributes("theirs"));
  vi.stubEnv("HOME", home);
  const { files, conflicts } = await mergeBothWays(store, sides);
  expect(conflicts).toEqual([".gitattributes", "a", "b"]);
  expect(files.a).toContain("||||||| SIDE\nwas\n");
  vi.stubEnv("PATH", pathWith({ git: OLD_GIT }));
  vi.stubEnv("TMPDIR", temporary);
  await mergeTrees(store, ...sides);
  expect([existsSync(path.join(home, "ran")), readdirSync(temporary)]).toEqual([false, []]);
});

test("in the person's checkout, both gits follow its attributes and run its drivers there", async () => {
  const [store, repo] = [await newStore(), new Git(scratchFolder())];
  const names = ["own", 'sub/a "*".log', "kept", "wide", "refused", "planted"];
  const each = (text) => Object.fromEntries(names.map((name) => [name, `${text}\n`]));
  const theirs = { ...each("theirs"), ".gitattributes": "planted merge=own\n", driver: "echo planted" };
  const sides = await sidesOf(store, each("was"), each("ours"), theirs);
  await repo.run(["init", "--quiet"]);
  writeFiles(repo.folder, {
    ".git/objects/info/alternates": store.objectsFolder,
    ".git/info/attributes": "wide conflict-marker-size=9\n",
    ".gitattributes": "own merge=own\nkept binary\nrefused merge=no\n",
    "sub/.gitattributes": "*.log merge=union\n",
    driver: 'echo "$4:" $(cat "$1" "$2" "$3") > merged; mv merged "$2"',
  });
  await repo.run(["config", "merge.own.driver", "sh driver %O '%A' \"%B\" %P # of the project"]);
  await repo.run(["config", "merge.no.driver", "exit 1"]);
  const before = readdirSync(repo.folder);

  const { files, conflicts } = await mergeBothWays(repo, sides);
  expect(conflicts).toEqual(["kept", "planted", "refused", "wide"]);
  expect(files).toMatchObject({
    own: "100644 own: was ours theirs",
    [names[1]]: "100644 ours\ntheirs",
    kept: "100644 ours",
    wide: expect.stringContaining("\n=========\n"),
  });
  expect(readdirSync(repo.folder)).toEqual(before);
});

test("objects are read by names with line breaks, without `cat-file -z`", async () => {
  const store = await newStore();
  const commit = await commitOf(store, { "a\nb": "one", "c\r": "three", c: "", "d e": "four" });
  const names = ["a\nb", "no\n12", "c\r", "c", "none", "d e"].map((name) => `${commit}:${name}`);
  vi.stubEnv("PATH", pathWith({ git: OLD_GIT }));
  expect(await sizesOf(store, names)).toEqual([3, null, 5, 0, null, 4]);
  expect(await readObjects(store, names)).toEqual(["one", null, "three", "", null, "four"]);
});

test("a git that ignores core.fsync is told to sync objects in its own way", async () => {
  const store = await newStore();
  const setting = () => store.ask(["config", "core.fsyncObjectFiles"]);
  expect(await setting()).toBe(null);
  vi.stubEnv(
    "PATH",
    pathWith({ git: `case "$*" in *version) echo git version 2.34.1 ;; *) ${OLD_GIT} ;; esac` }),
  );
  expect(await setting()).toBe("true");
});

test("a merge that makes a partial clone fetch leaves the person's own commits alone", async () => {
  const folder = scratchFolder();
  const script = `
    export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=person
    git init -q -b main origin; cd origin; git config uploadpack.allowFilter true
    seq 20 > a; git add a; git commit -qm Base
    git switch -qc theirs; sed -i 1s/$/x/ a; git commit -qam Theirs
    git switch -q main; sed -i 20s/$/x/ a; git commit -qam Ours
    git clone -q --filter=blob:none "file://$PWD" ../clone; cd ../clone
    git switch -qc unpushed; echo mine > mine; git add mine; git commit -qm Mine; git switch -q main
    git config gc.autoPackLimit 1; git config gc.pruneExpire now; git config gc.autoDetach false
    git rev-parse main origin/theirs`;
  const env = { PATH: process.env.PATH, HOME: folder };
  const [ours, theirs] = execFileSync("bash", ["-ec", script], { cwd: folder, env }).toString().split("\n");
  const repo = new Git(path.join(folder, "clone"));

  expect(await mergeInSparseCheckout(repo, ours, theirs)).toMatchObject({ exitCode: 0 });
  expect(await repo.run(["show", "unpushed:mine"])).toBe("mine");
});
