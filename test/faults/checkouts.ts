import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import path from "node:path";
import fc from "fast-check";

// Random checkouts to land on, and a way to tell whether one has changed. Paths have one character for each byte.

const PATHS = ["a", "b", "d", "d/x", "d/e", "d/e/y", "caf\xe9 \n", "caf\xe9/z", "out/z"];
const SUBMODULE = "160000 1111111111111111111111111111111111111111";

export const at = (root, file) => Buffer.concat([Buffer.from(`${root}/`), Buffer.from(file, "latin1")]);

export function gitIn(cwd, env = process.env) {
  return (args, input = "", more = {}) =>
    execFileSync("git", args, {
      cwd,
      input: Buffer.from(input, "latin1"),
      encoding: "latin1",
      stdio: "pipe",
      env: { ...env, GIT_OPTIONAL_LOCKS: "0", ...more },
    }).replace(/\n$/, "");
}

/** Every file, link and folder with its mode and bytes. */
export function filesOf(root, folder = "") {
  const found = {};
  for (const name of fs.readdirSync(at(root, folder), "latin1")) {
    const file = folder + name;
    if (file === ".git") continue;
    const stats = fs.lstatSync(at(root, file));
    if (stats.isDirectory())
      Object.assign(found, { [file]: `folder ${stats.mode}` }, filesOf(root, `${file}/`));
    else if (stats.isSymbolicLink()) found[file] = `link ${fs.readlinkSync(at(root, file))}`;
    else found[file] = `${stats.mode.toString(8)} ${fs.readFileSync(at(root, file), "latin1")}`;
  }
  return found;
}

/** All that a failed landing must leave as it was, down to the bytes of the index and the reflog. */
export function snapshotOf(root, git = gitIn(root)) {
  const gitFolder = git(["rev-parse", "--absolute-git-dir"]);
  const read = (name) =>
    fs.existsSync(`${gitFolder}/${name}`) ? fs.readFileSync(`${gitFolder}/${name}`, "hex") : null;
  return {
    files: filesOf(root),
    refs: git(["for-each-ref"]),
    own: {
      names: fs.readdirSync(gitFolder).sort(),
      index: read("index"),
      log: read("logs/HEAD"),
      head: read("HEAD"),
    },
  };
}

export function indexOf(git) {
  const lines = git(["ls-files", "-z", "--stage", "-v"]).split("\0").filter(Boolean);
  return Object.fromEntries(
    lines.map((line) =>
      line
        .split(/\t(.*)/s)
        .slice(0, 2)
        .reverse(),
    ),
  );
}

export function treeOf(git, commit) {
  const lines = git(["ls-tree", "-r", "-z", commit]).split("\0").filter(Boolean);
  return Object.fromEntries(
    lines.map((line) =>
      line
        .replace(/ \w+ /, " ")
        .split(/\t(.*)/s)
        .slice(0, 2)
        .reverse(),
    ),
  );
}

/** A commit with these changes to `parent`. A later path takes the place of one that it clashes with. */
export function commitOf(git, scratch, parent, changes) {
  const env = { GIT_INDEX_FILE: scratch };
  git(["-c", "core.splitIndex=false", "read-tree", parent ?? "--empty"], "", env);
  const blobs = new Map();
  const blob = (text) =>
    blobs.get(text) ?? blobs.set(text, git(["hash-object", "-w", "--stdin"], text)).get(text);
  const entries = {
    gone: () => `0 ${"0".repeat(40)}`,
    one: () => `100644 ${blob("one\n")}`,
    two: () => `100644 ${blob("two\n")}`,
    program: () => `100755 ${blob("one\n")}`,
    link: () => `120000 ${blob("../outside")}`,
    submodule: () => SUBMODULE,
  };
  const input = changes.map(([file, kind]) => `${entries[kind]()}\t${file}\0`).join("");
  git(["-c", "core.splitIndex=false", "update-index", "-z", "--index-info"], input, env);
  const tree = git(["-c", "core.splitIndex=false", "write-tree"], "", env);
  return git(["commit-tree", tree, ...(parent ? ["-p", parent] : []), "-m", "Change"]);
}

/** What a person may have done to a path. One that makes no sense there fails, and is skipped. */
export function actsIn(root, git) {
  let count = 0;
  const write = (file) => {
    const above = path.dirname(file);
    if (
      Object.entries(filesOf(root)).some(
        ([name, what]) => what.startsWith("link") && `${file}/`.startsWith(`${name}/`),
      )
    )
      throw new Error("That would write through a link.");
    fs.mkdirSync(at(root, above), { recursive: true });
    fs.writeFileSync(at(root, file), `mine ${++count}\n`);
  };
  const update = (option, file) => git(["update-index", ...option.split(" "), "-z", "--stdin"], `${file}\0`);
  const stage = (file) => (write(file), update("--add --replace", file));
  const ignore = (file) =>
    fs.appendFileSync(
      path.resolve(root, git(["rev-parse", "--git-path", "info/exclude"])),
      Buffer.from(`/${file.replace(/\s/g, "?")}\n`, "latin1"),
    );
  return {
    write,
    "write as committed": (file) => (write(file), fs.writeFileSync(at(root, file), "one\n")),
    stage,
    "stage part": (file) => (stage(file), write(file)),
    delete: (file) => fs.unlinkSync(at(root, file)),
    "stage deletion": (file) => (fs.unlinkSync(at(root, file)), update("--remove", file)),
    ignore: (file) => (write(file), ignore(file)),
    untrack: (file) => (update("--force-remove", file), ignore(file)),
    "intend to add": (file) => (
      write(file),
      git(["add", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"], file)
    ),
    skip: (file) => update("--skip-worktree", file),
    "skip and write": (file) => (update("--skip-worktree", file), write(file)),
    "assume and write": (file) => (update("--assume-unchanged", file), write(file)),
    "make private": (file) => fs.lstatSync(at(root, file)).isFile() && fs.chmodSync(at(root, file), 0o600),
    "make folder": (file) => (write(`${file}/empty/x`), fs.unlinkSync(at(root, `${file}/empty/x`))),
  };
}

const file = fc.constantFrom(...PATHS);
const changes = (minLength, ...kinds) =>
  fc.array(fc.tuple(file, fc.constantFrom(...kinds)), { minLength, maxLength: 6 });
const rarely = fc.constantFrom(false, false, false, false, true);

export const situations = fc.record({
  start: changes(3, "one", "one", "one", "program", "link", "submodule"),
  work: changes(2, "two", "two", "gone", "program", "link", "submodule"),
  acts: fc.array(fc.tuple(fc.constantFrom(...Object.keys(actsIn("", null))), file), { maxLength: 3 }),
  layout: fc.constantFrom("plain", "plain", "plain", "unborn", "linked", "sparse", "split index"),
  includesUncommitted: rarely,
});

/** Makes the checkout of a situation in `folder`. */
export function checkOut(folder, { start, acts, layout }) {
  let root = path.join(folder, "repo");
  for (const made of [root, path.join(folder, "outside", "e")]) fs.mkdirSync(made, { recursive: true });
  let git = gitIn(root);
  git(["init", "--quiet", "--initial-branch=main"]);
  fs.appendFileSync(`${root}/.git/config`, "[user]\nname = Test\nemail = test@example.com\n");
  const head = layout === "unborn" ? null : commitOf(git, `${folder}/index`, null, start);
  if (layout === "linked") {
    git(["worktree", "add", "--quiet", "-b", "side", (root = path.join(folder, "linked")), head]);
    git = gitIn(root);
  } else if (head) git(["reset", "--quiet", "--hard", head]);
  if (layout === "sparse") git(["sparse-checkout", "set", "--sparse-index", "--skip-checks", "d"]);
  if (layout === "split index") git(["update-index", "--split-index"]);
  const act = actsIn(root, git);
  for (const [name, where] of acts) {
    try {
      act[name](where);
    } catch {
      continue;
    }
  }
  return { root, git, head, branch: layout === "linked" ? "side" : "main" };
}
