// What looking for landed tasks costs with 1,000 tasks stored, against one task and against `git status`.
// Usage: node bench/cleanup.js
import { mkdtempSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { importSource } from "../scripts/import-source.js";
import { median } from "./statistics.js";

const TASKS = 1000;
const ROUNDS = 9;

const { Git, Store, LandingScanner } = await importSource(
  "src/engine/services/git/git.ts",
  "src/engine/services/git/store.ts",
  "src/engine/features/cleanup/landings.ts",
);

const commitText = (ref, from, text) =>
  `commit ${ref}\ncommitter A <a@example.com> now\ndata 0\n${from ? `from ${from}\n` : ""}M 644 inline shared\ndata ${text.length}\n${text}\n`;
const write = (git, input) => git.run(["fast-import", "--quiet", "--date-format=now"], { input });

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The worst case: every open task changes the one file that main keeps changing too. */
async function measure(stored, open) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-cleanup-"));
  const [repo, store] = [new Git(folder), new Store(path.join(folder, "state"), "p")];
  await repo.run(["init", "--quiet", "--initial-branch=main"]);
  await write(repo, commitText("refs/heads/main", null, "start\n"));
  const base = { commit: await repo.resolve("main"), branch: "main" };
  await store.create("sha1");
  await store.run(["fetch", "--quiet", folder, "main:base"]);
  const numbers = Array.from({ length: stored }, (_, n) => n);
  await write(store, numbers.map((n) => commitText(`refs/tasks/${n}`, base.commit, `task ${n}\n`)).join(""));
  const heads = (await store.run(["rev-parse", ...numbers.map((n) => `refs/tasks/${n}`)])).split("\n");
  const common = { project: "p", parent: null, state: "done", base, merging: null, createdAt: Date.now() };
  const tasks = heads.map((head, id) => ({ ...common, id, head, landed: id < open ? null : head }));
  const noticed = [];
  const state = { tasks: { ...tasks }, projects: { p: { id: "p", root: folder } } };
  const journal = { state, append: (...events) => noticed.push(...events) };
  // No task has a branch to remove.
  const scheduler = { jobOf: (id) => ({ task: { ...tasks[id], exported: null } }) };
  const scanner = new LandingScanner({ journal, scheduler, folders: { state: path.join(folder, "state") } });
  const look = () => timed(() => scanner.scan());
  const move = async (text) => write(repo, commitText("refs/heads/main", await repo.resolve("main"), text));

  const times = { status: [], still: [], moved: [] };
  await look();
  for (let round = 0; round < ROUNDS; round++) {
    times.status.push(await timed(() => repo.run(["status", "--untracked-files=no"])));
    times.still.push(await look());
    await move(`main ${round}\n`);
    times.moved.push(await look());
  }
  await move("task 0\n");
  await look();
  if (noticed.length !== 1) throw new Error(`${noticed.length} tasks were taken for landed, and one was.`);
  rmSync(folder, { recursive: true });
  const [status, still, moved] = Object.values(times).map(median);
  const shown = (ms) => `${ms.toFixed(0)} ms (${(ms / status).toFixed(1)} × git status)`;
  return { stored, "not landed": open, "nothing moved": shown(still), "main moved": shown(moved) };
}

console.table([await measure(1, 1), await measure(TASKS, 20), await measure(TASKS, TASKS)]);
