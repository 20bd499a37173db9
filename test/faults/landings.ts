import * as fs from "node:fs";
import os from "node:os";
import path from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, vi } from "vitest";
import { takeBase } from "../../src/engine/services/git/base.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { moveCheckout, recoverMove } from "../../src/engine/services/git/move-checkout.ts";
import { copyCommit, Store } from "../../src/engine/services/git/store.ts";
import { at, checkOut, commitOf, filesOf, indexOf, situations, snapshotOf, treeOf } from "./checkouts.ts";

/** Hears of each change that the engine is about to make on disk, and may fail it or never let it return. */
const disk = vi.hoisted(() => ({ before: null }));

vi.mock("node:fs/promises", async (original) => {
  const real = await original();
  const watched = ["rename", "mkdir", "link", "unlink", "rm", "rmdir", "writeFile", "copyFile"].map(
    (name) => [name, async (...args) => (await disk.before?.(), real[name](...args))],
  );
  return { ...real, ...Object.fromEntries(watched) };
});

/** Runs `work`, and stops it for good before its nth change on disk. True if it got that far. */
function killedAt(nth, work) {
  return new Promise((resolve, reject) => {
    disk.before = () => (nth-- === 0 ? new Promise(() => resolve(true)) : undefined);
    work().then(() => resolve(false), reject);
  }).finally(() => (disk.before = null));
}

const OBSTACLES = {
  "failing filter": [
    /filter.* failed/,
    ({ git, own }) => {
      git(["config", "filter.broken.smudge", "echo half; exit 1"]);
      git(["config", "filter.broken.clean", "cat"]);
      git(["config", "filter.broken.required", "true"]);
      fs.writeFileSync(own("info/attributes"), "* filter=broken\n");
    },
  ],
  "locked index": [/index\.lock/, ({ own }) => fs.writeFileSync(own("index.lock"), "")],
  "locked branch": [
    /cannot lock ref/,
    ({ own, branch }) => fs.writeFileSync(own(`refs/heads/${branch}.lock`), ""),
  ],
  "refusing hook": [
    /hook refused it: not today/,
    ({ own }) =>
      fs.writeFileSync(own("hooks/reference-transaction"), "#!/bin/sh\necho not today; exit 1", {
        mode: 0o755,
      }),
  ],
};

const step = fc.integer({ min: 3, max: 24 });
const faults = fc.oneof(
  { weight: 2, arbitrary: fc.constant({ kind: "none" }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom(...Object.keys(OBSTACLES)) }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant("full disk"), step }) },
  {
    weight: 4,
    arbitrary: fc.record({ kind: fc.constant("kill"), step, again: fc.nat(12), edits: fc.boolean() }),
  },
);

/** A file that is on disk although the sparse checkout leaves it out. */
const EXAMPLES = [
  [
    {
      start: [["out/z", "one"]],
      work: [["out/z", "two"]],
      acts: [["write as committed", "out/z"]],
      layout: "sparse",
      includesUncommitted: false,
    },
    { kind: "none" },
  ],
];

/** Lands on random checkouts, with random faults. Returns how often each outcome was seen. */
export async function landAtRandom(seed, numRuns) {
  const seen = {};
  // The engine logs each fault that it outlives.
  const log = vi.spyOn(console, "error").mockReturnValue();
  onTestFinished(() => log.mockRestore());
  const property = fc.asyncProperty(situations, faults, async (situation, fault) => {
    const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "pitwall-landing-")));
    try {
      const outcome = await landOnce(folder, situation, fault);
      seen[outcome] = (seen[outcome] ?? 0) + 1;
    } finally {
      disk.before = null;
      fs.rmSync(folder, { recursive: true, force: true });
    }
  });
  await fc.assert(property, { seed, numRuns, examples: EXAMPLES, endOnFailure: true });
  return seen;
}

async function landOnce(folder, situation, fault) {
  const { root, git, head, branch } = checkOut(folder, situation);
  const [repo, store] = [new Git(root), new Store(path.join(folder, "state"), "project")];
  let [start, included] = [head, undefined];
  if (situation.includesUncommitted) {
    const untouched = snapshotOf(root);
    const base = await takeBase(repo, store, "task", true);
    expect(snapshotOf(root)).toEqual(untouched);
    await copyCommit(store, repo, (start = base.commit));
    if (base.includesUncommitted) included = start;
  }
  const target = commitOf(git, `${folder}/index`, start, situation.work);
  const [cause, obstruct] = OBSTACLES[fault.kind] ?? [/is full/];
  obstruct?.({ git, branch, own: (name) => path.resolve(root, git(["rev-parse", "--git-path", name])) });
  const before = { ...snapshotOf(root), index: indexOf(git) };
  const move = () => moveCheckout(store, repo, { branch, head, target, included, asksHook: true });

  let [outcome, edited] = ["landed", undefined];
  try {
    let left = fault.kind === "full disk" ? fault.step : -1;
    disk.before = () => {
      if (left-- === 0) throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" });
    };
    if (fault.kind !== "kill") await move();
    else if (await killedAt(fault.step, move)) {
      edited = fault.edits ? editAFile(root) : undefined;
      await killedAt(fault.again, () => recoverMove(store, repo));
      outcome = "killed";
    }
  } catch (error) {
    expect(error.message).toContain("Nothing was changed.");
    outcome = /in the way|partly staged/.test(error.message) ? "refused" : "failed";
    if (outcome === "failed") expect(error.message).toMatch(cause);
    // A checkout that the person has not touched has nothing in the way.
    else expect(situation.acts, error.message).not.toEqual([]);
  }
  disk.before = null;
  // A failure while clearing up after a landing leaves that to the next one.
  if (outcome === "killed" || (outcome === "landed" && fault.kind === "full disk"))
    await recoverMove(store, repo);

  const after = { ...snapshotOf(root), index: indexOf(git) };
  const hasLanded = (await repo.resolve("HEAD")) === target;
  if (outcome !== "killed") expect(hasLanded).toBe(outcome === "landed");
  expect(Object.keys(filesOf(path.join(folder, "outside")))).toEqual(["e"]);
  if (edited) {
    expect(after.files[edited]).toContain("edited after the kill");
    return "killed, and edited since";
  }
  if (hasLanded) expectLanded(git, { head, target, included }, before, after);
  else expect(after).toEqual(before);
  return outcome === "killed" ? `killed, and ${hasLanded ? "finished" : "rolled back"}` : outcome;
}

/** One of the work's files, if any has arrived. */
function editAFile(root) {
  const [file] = Object.entries(filesOf(root)).find(([, what]) => what.endsWith(" two\n")) ?? [];
  if (file) fs.appendFileSync(at(root, file), "edited after the kill\n");
  return file;
}

function expectLanded(git, { head, target, included }, before, after) {
  const [old, wanted] = [head ? treeOf(git, head) : {}, treeOf(git, target)];
  const taken = included ? treeOf(git, included) : old;
  const entryIn = ({ index }, file) => index[file]?.slice(2, -2);
  const content = (entry) => git(["cat-file", "blob", entry.slice(7)]);
  const isFile = (what) => what !== undefined && !what.startsWith("folder");
  const names = new Set(
    [old, wanted, before.files, before.index, after.files, after.index].flatMap(Object.keys),
  );
  for (const file of names) {
    const [was, is] = [before.files[file], after.files[file]];
    const cameAlong = taken[file] !== old[file];
    // The person's own bytes, staged or not, are never lost, unless they went into the work.
    if (was?.includes("mine") && is !== was) expect(was, file).toContain(content(taken[file]));
    const staged = entryIn(before, file);
    if (staged && ![old[file], entryIn(after, file), taken[file]].includes(staged))
      expect(content(staged), file).toBe("");

    if (old[file] === wanted[file]) {
      if (cameAlong) continue;
      expect(after.index[file], file).toBe(before.index[file]);
      if (isFile(was) || isFile(is)) expect(is, file).toBe(was);
      continue;
    }
    expect(entryIn(after, file), file).toBe(wanted[file]);
    if (staged && wanted[file] && isFile(was)) expect(after.index[file][0], file).toBe(before.index[file][0]);
    // It was staged already, and the file is the person's later work.
    if (staged === wanted[file] && is === was) continue;
    if (!wanted[file] || (/^s/i.test(after.index[file]) && is === undefined))
      expect(isFile(is), file).toBe(false);
    else if (wanted[file].startsWith("160000")) expect(is, file).toMatch(/^folder/);
    else if (wanted[file].startsWith("120000")) expect(is, file).toBe(`link ${content(wanted[file])}`);
    else
      expect(is, file).toMatch(new RegExp(`^${wanted[file].slice(0, 4)}\\d\\d ${content(wanted[file])}\n$`));
  }
  expect(after.own.names.filter((name) => /pitwall|lock/.test(name))).toEqual([]);
}
