import * as fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Git } from "../../src/engine/services/git/git.ts";
import { moveCheckout, recoverMove } from "../../src/engine/services/git/move-checkout.ts";
import { Store } from "../../src/engine/services/git/store.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { checkOut, commitOf, filesOf, gitIn, indexOf, situations, snapshotOf } from "./checkouts.ts";

/** Hears of each change that the engine is about to make on disk, and may fail it or never let it return. */
const disk = vi.hoisted(() => ({ before: null }));

vi.mock("node:fs/promises", async (original) => {
  const real = await original();
  const watched = ["rename", "link", "unlink", "writeFile", "chmod"].map((name) => [
    name,
    async (...args) => (await disk.before?.(name, ...args.map(String)), real[name](...args)),
  ]);
  return { ...real, ...Object.fromEntries(watched) };
});

const text = (changes = {}, end = "\n") =>
  Array.from({ length: 9 }, (_, at) => `${changes[at] ?? `line ${at}`}${end}`).join("");
const WORK = { 0: "agent" };

/** A checkout of `files`, and a commit on it in which the agent has changed each one's first line. */
function checkout(files, { config = {}, attributes = "", work = () => undefined } = {}) {
  const folder = scratchFolder();
  const root = path.join(folder, "repo");
  writeFiles(root, { ...files, ".gitattributes": attributes });
  const git = gitIn(root);
  const read = (file) => fs.readFileSync(path.join(root, file), "latin1");
  git(["init", "--quiet", "--initial-branch=main"]);
  for (const setting of Object.entries({ "user.name": "A", "user.email": "a@example.com", ...config }))
    git(["config", ...setting]);
  const commit = () => (git(["add", "--all"]), git(["commit", "-qm", "Change"]), git(["rev-parse", "HEAD"]));
  const head = commit();
  for (const file of Object.keys(files)) writeFiles(root, { [file]: read(file).replace("line 0", "agent") });
  work(root);
  const target = commit();
  git(["reset", "--quiet", "--hard", head]);
  const [repo, store] = [new Git(root), new Store(folder, "project")];
  const move = (from, to) =>
    moveCheckout(store, repo, { branch: "main", head: from, target: to, carriesEdits: true });
  onTestFinished(() => void (disk.before = null));
  return {
    ...{ root, git, read, target },
    write: (changes) => writeFiles(root, changes),
    look: () => ({ files: filesOf(root), index: indexOf(git), head: git(["rev-parse", "HEAD"]) }),
    land: () => move(head, target),
    undo: () => move(target, head),
    recover: () => recoverMove(store, repo),
  };
}

/** Line 4 is staged, and line 8 is not. */
function partlyStaged() {
  const place = checkout({ a: text() });
  place.write({ a: text({ 4: "staged" }) });
  place.git(["add", "a"]);
  place.write({ a: text({ 4: "staged", 8: "mine" }) });
  return place;
}

test("edits go there and back with their staging, filters, line ends and modes", async () => {
  const names = ["plain", "both", "staged", "crlf", "auto", "vault", "notebook", "private", "program", "é x"];
  const { root, git, read, write, look, land, undo } = checkout(
    { ...Object.fromEntries(names.map((name) => [name, text()])), picture: `\0${text()}` },
    {
      attributes: "crlf eol=crlf\nauto text=auto\nvault filter=zip\nnotebook filter=strip\n",
      config: {
        "filter.zip.clean": "gzip -n",
        "filter.zip.smudge": "gunzip",
        "filter.strip.clean": "sed /^output/d",
      },
      work: (folder) => fs.chmodSync(path.join(folder, "program"), 0o755),
    },
  );
  const [staged, mine] = [{ 4: "staged" }, { 8: "mine" }];
  const edited = (work) => ({
    ...Object.fromEntries(names.map((name) => [name, text({ ...work, ...mine })])),
    both: text({ ...work, ...staged, ...mine }),
    staged: text({ ...work, ...staged }),
    crlf: text({ ...work, ...mine }, "\r\n"),
    auto: text({ ...work, ...mine }, "\r\n"),
    notebook: `${text({ ...work, ...mine })}output 42\n`,
  });
  write({ both: text(staged), staged: text(staged) });
  git(["add", "both", "staged"]);
  write(edited({}));
  fs.chmodSync(path.join(root, "private"), 0o600);
  fs.chmodSync(path.join(root, "picture"), 0o755);
  const before = look();

  expect((await land()).sort()).toEqual([...names, "picture"].sort());
  expect(Object.fromEntries(names.map((name) => [name, read(name)]))).toEqual(edited(WORK));
  expect(git(["diff", "--cached", "--name-only"])).toBe("both\nstaged");
  expect(`${git(["show", ":both"])}\n`).toBe(text({ ...WORK, ...staged }));
  expect(git(["diff", "--name-only", "staged"])).toBe("");
  expect(look().files).toMatchObject({
    private: expect.stringMatching(/^100600/),
    program: expect.stringMatching(/^100755/),
    picture: `100755 \0${text(WORK)}`,
  });
  await undo();
  expect(look()).toEqual(before);
});

test("one edit that does not merge changes nothing, in any file", async () => {
  const { root, git, write, land } = checkout(
    { a: text(), z: text(), binary: `\0${text()}`, lock: text() },
    { attributes: "lock -merge\n" },
  );
  for (const [file, edit] of [
    ["z", () => write({ z: text({ 0: "mine" }) })],
    ["z", () => (write({ z: text({ 0: "staged" }) }), git(["add", "z"]), write({ z: text() }))],
    ["z", () => fs.rmSync(path.join(root, "z"))],
    ["binary", () => write({ binary: `\0${text({ 8: "mine" })}` })],
    ["lock", () => write({ lock: text({ 8: "mine" }) })],
  ]) {
    write({ a: text({ 8: "mine" }) });
    edit();
    const before = snapshotOf(root);
    await expect(land()).rejects.toThrow(`in the way (${file}). Nothing was changed.`);
    expect(snapshotOf(root)).toEqual(before);
    git(["reset", "--quiet", "--hard"]);
  }
});

test("a save during the landing is kept, whenever it comes", async () => {
  const { root, git, read, land } = partlyStaged();
  const file = path.join(root, "a");
  const open = fs.openSync(file, "a");
  onTestFinished(() => fs.closeSync(open));
  const head = git(["rev-parse", "HEAD"]);
  for (const isMoment of [
    (name) => name === "chmod",
    (name, from) => name === "rename" && from === file,
    // The old file has left the checkout, and is still open in the editor.
    (name, _from, to) => name === "rename" && to === file,
  ]) {
    const saved = `${read("a")}saved\n`;
    disk.before = (...call) => isMoment(...call) && ((disk.before = null), fs.writeSync(open, "saved\n"));
    await expect(land()).rejects.toThrow(/a changed in the meantime[^]*Nothing was changed/);
    expect([read("a"), git(["rev-parse", "HEAD"])]).toEqual([saved, head]);
  }
});

test("after a full disk or a kill at any step, the edits are carried over or as they were", async () => {
  const log = vi.spyOn(console, "error").mockReturnValue();
  onTestFinished(() => log.mockRestore());
  const { look, land, undo, recover } = partlyStaged();
  const before = look();
  let steps = 0;
  disk.before = () => void steps++;
  await land();
  const after = look();
  disk.before = null;
  await undo();

  const landed = new Set();
  for (const fault of ["full disk", "kill"]) {
    for (let step = 0; step < steps; step++) {
      await new Promise((stopped) => {
        let left = step;
        disk.before = () => {
          if (left-- !== 0) return undefined;
          if (fault === "kill") return new Promise(() => stopped());
          throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" });
        };
        land().then(stopped, stopped);
      });
      disk.before = null;
      await recover();
      const now = look();
      expect(now, `${fault} at step ${step}`).toEqual(now.head === after.head ? after : before);
      landed.add(now.head === after.head);
      if (now.head === after.head) await undo();
    }
  }
  expect(landed.size).toBe(2);
});

test("an edited file whose place is taken after a kill is put beside it", async () => {
  const { root, read, write, land, recover } = partlyStaged();
  const mine = read("a");
  await new Promise((killed) => {
    disk.before = (_name, _from, to) =>
      to === path.join(root, "a") ? new Promise(() => killed()) : undefined;
    void land();
  });
  disk.before = null;
  write({ a: "made again\n" });
  expect((await recover()).kept.map(read)).toEqual(["made again\n", mine]);
});

test("random edits are refused near the agent's line, and otherwise go there and back", async () => {
  const { git, read, write, look, land, undo } = checkout({ a: text() });
  const lines = fc.uniqueArray(fc.nat(8), { maxLength: 2 });
  const marked = (numbers, word) => Object.fromEntries(numbers.map((at) => [at, `${word} ${at}`]));
  const seen = new Set();
  const property = fc.asyncProperty(lines, lines, fc.boolean(), async (inIndex, onDisk, keepsStaged) => {
    const staged = marked(inIndex, "staged");
    const mine = { ...(keepsStaged && staged), ...marked(onDisk, "mine") };
    write({ a: text(staged) });
    git(["add", "a"]);
    write({ a: text(mine) });
    const before = look();
    // git merges no two changes without a line between them.
    const conflicts = [...inIndex, ...onDisk].some((at) => at <= 1);
    seen.add(conflicts);
    if (conflicts) await expect(land()).rejects.toThrow("in the way (a)");
    else {
      await land();
      expect([read("a"), `${git(["show", ":a"])}\n`]).toEqual([
        text({ ...WORK, ...mine }),
        text({ ...WORK, ...staged }),
      ]);
      await undo();
    }
    expect(look()).toEqual(before);
  });
  await fc.assert(property, { seed: 20, numRuns: 25 });
  expect(seen.size).toBe(2);
});

test("whatever the checkout holds, a landing and its undo keep the person's files and what they staged", async () => {
  let undone = 0;
  const property = fc.asyncProperty(situations, async (situation) => {
    const folder = fs.realpathSync(scratchFolder());
    const { root, git, head, branch } = checkOut(folder, situation);
    fc.pre(head !== null);
    const target = commitOf(git, `${folder}/index`, head, situation.work);
    const own = () => [
      Object.entries(filesOf(root)).filter(([, what]) => what.includes("mine")),
      Object.entries(indexOf(git)).filter(
        ([, entry]) =>
          entry.includes(" 100") && git(["cat-file", "blob", entry.slice(9, -2)]).includes("mine"),
      ),
    ];
    const start = own();
    for (const move of [
      { head, target },
      { head: target, target: head },
    ]) {
      const before = snapshotOf(root);
      const error = await moveCheckout(new Store(folder, "project"), new Git(root), {
        branch,
        ...move,
        carriesEdits: true,
      }).then(() => null, String);
      if (error !== null) {
        expect([error, snapshotOf(root)]).toEqual([expect.stringContaining("in the way"), before]);
        return;
      }
    }
    undone++;
    expect(own()).toEqual(start);
  });
  await fc.assert(property, { seed: 20, numRuns: 20, endOnFailure: true });
  expect(undone).toBeGreaterThan(0);
});
