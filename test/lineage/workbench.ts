import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { onTestFinished } from "vitest";
import { Scope, WorkerPool } from "../../src/engine/features/lineage/attribution/worker-pool.ts";
import { Records } from "../../src/engine/features/lineage/warehouse/team.ts";
import { Warehouse } from "../../src/engine/features/lineage/warehouse/warehouse.ts";
import { whyCommit, whyLine } from "../../src/engine/features/lineage/why.ts";
import { addTrailers } from "../../src/engine/services/git/branch.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { sessionRow, taskRow, VERSION } from "./rows.ts";

/** A real repository and warehouse, where an agent's commits are recorded as the engine does it, without a sandbox. */
export function workbench(files) {
  const folder = scratchFolder();
  const root = path.join(folder, "repo");
  mkdirSync(root);
  const env = { PATH: process.env.PATH, HOME: folder, GIT_EDITOR: "true" };
  writeFiles(folder, { ".gitconfig": "[user]\nname = Test Person\nemail = person@example.com\n" });
  const git = (...args) =>
    execFileSync("git", args, { cwd: root, env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  const commit = (changes, ...flags) => {
    writeFiles(root, changes);
    git("add", "--all");
    git("commit", "--quiet", "--allow-empty", ...(flags.length > 0 ? flags : ["-m", "A person's change"]));
    return git("rev-parse", "HEAD");
  };
  git("init", "--quiet", "--initial-branch=main");
  commit(files);

  const warehouse = new Warehouse(path.join(folder, "warehouse.db"));
  const workers = new WorkerPool();
  onTestFinished(() => (workers.stop(), warehouse.close()));
  const repo = new Git(root);
  const scope = () => new Scope(repo, new Records(warehouse), { workers });

  /** Each step is one commit on a new branch from main, which stays checked out. */
  async function agent(branch, ...steps) {
    const [task, session] = [randomUUID(), randomUUID()];
    const base = git("rev-parse", "main");
    git("switch", "--quiet", "--create", branch, base);
    warehouse.put("tasks", [taskRow({ id: task, alias: branch, repository: root, base })]);
    warehouse.put("sessions", [sessionRow({ id: session, task })]);
    const trailers = { task, subtask: null, session, agentVersion: VERSION };
    const message = await addTrailers(repo, `Work on ${branch}`, { trailers });
    const commits = steps.map((step) => commit(typeof step === "function" ? step() : step, "-m", message));
    const delivery = {
      root: task,
      task,
      commit: commits.at(-1),
      known: [base],
      steps: commits.map((id, i) => ({
        commit: id,
        previous: commits[i - 1] ?? base,
        writer: { session, span: null },
      })),
      at: new Date().toISOString(),
    };
    await scope().inWorker("recordDelivery", delivery);
    return { task, session, commits };
  }

  /** As a forge does it: a new message, and no branch afterwards. */
  function squash(branch, changes = {}) {
    git("switch", "--quiet", "main");
    git("merge", "--quiet", "--squash", branch);
    git("branch", "--quiet", "-D", branch);
    return commit(changes, "-m", "Squashed elsewhere");
  }

  const read = (file) => readFileSync(path.join(root, file), "utf8");
  const why = (file, line) => (line ? whyLine(scope(), file, line) : whyCommit(scope(), file));
  /** The task behind each line of a file. */
  async function tasksOf(file) {
    const tasks = [];
    for (const index of read(file).replace(/\n$/, "").split("\n").keys())
      tasks.push((await why(file, index + 1)).task);
    return tasks;
  }
  return { root, git, commit, read, warehouse, agent, squash, why, tasksOf };
}
