import { existsSync, mkdirSync, readdirSync, renameSync, rmdirSync } from "node:fs";
import { rm, stat } from "node:fs/promises";
import path from "node:path";
import type { GcReport } from "../../../protocol/commands/work.ts";
import { isOpen } from "../../../protocol/evals.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { type Execution, executionOf, isActive, type Task } from "../../../protocol/state.ts";
import type { Backend } from "../../../sandbox/backend.ts";
import {
  diskUsage,
  folderCaches,
  privateCacheFolder,
  removeStaleRunFolders,
  workspaceFolder,
} from "../../../sandbox/backends/folders.ts";
import { openSandbox } from "../../../sandbox/open.ts";
import { isGone } from "../../services/git/checkout.ts";
import type { Indexes } from "../../services/index/client.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { keptPrograms } from "../../services/programs/kept.ts";
import { checkWorkspaceOf } from "../../tasks/checks/run.ts";
import type { Job } from "../../tasks/job.ts";
import { gatherInputs } from "../../workspace/sandbox-inputs.ts";
import { hostOf, type Sandboxes } from "../../workspace/sandboxes.ts";
import { IS_UNUSED_PREWARM, isUnusedPrewarm, TEMPLATE_PREFIX } from "../../workspace/template.ts";
import type { TaskParts } from "./landings.ts";
import { finishRemovals, type Measurement, measureWorkspace, sizeInside } from "./remove.ts";

const PROGRAM_KEPT_MS = 14 * 24 * 3600 * 1000;
const IS_HALF_CLONED = `[[ $(ls -A) == .git && ! -e .git/index ]]`;

export interface Garbage extends Measurement {
  what: string;
  /** May still answer with a reason to keep it. */
  remove: () => Promise<unknown>;
}

export interface GcParts extends TaskParts {
  sandboxes: Sandboxes;
  indexes: Indexes;
}

/**
 * Frees the workspaces of finished tasks, what a crash left, and what only served a project that is gone.
 * Whatever might hold work that is on no ref stays.
 */
export async function collectGarbage(parts: GcParts, dryRun: boolean): Promise<GcReport> {
  const report: GcReport = { dryRun, removed: [], kept: [], bytes: 0 };
  if (!dryRun)
    await finishRemovals(parts).catch((error: unknown) =>
      report.kept.push({ what: "the rest of a removed task", bytes: null, reason: messageOf(error) }),
    );
  for await (const { what, bytes, risk, remove } of garbageOf(parts)) {
    const reason = risk ?? (dryRun ? null : await remove().catch(messageOf));
    if (typeof reason === "string") report.kept.push({ what, bytes, reason });
    else report.removed.push({ what, bytes });
  }
  return { ...report, bytes: report.removed.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0) };
}

/**
 * Clears away what a killed engine left in the state folder, and nothing that could hold work.
 * Call it before any task runs: what is left over is decided at once, and deleted in the background.
 */
export function sweepLeftovers({ folders, journal }: GcParts): void {
  const host = hostOf(folders.state, { hostEnv: {}, workspaces: "auto" });
  const [workspaces, running] = [path.join(host.folder, "workspaces"), path.join(host.folder, "running")];
  const { state } = journal;
  // Not of every execution, since an earlier one goes on naming the workspace that it has handed on.
  const known = new Set(Object.values(state.tasks).map((task) => executionOf(state, task)?.workspaceName));
  // Moved first, since the next check takes the same name.
  const moveAside = (folder: string, name: string): void => {
    mkdirSync(running, { recursive: true, mode: 0o700 });
    renameSync(folder, path.join(running, `${name}-${process.pid}`));
  };
  for (const name of namesIn(workspaces).filter((each) => !known.has(each))) {
    const folder = path.join(workspaces, name);
    try {
      if (namesIn(folder).length === 0) rmdirSync(folder);
      else if (isSpent(journal, name) || isUnusedPrewarm(folder) || isHalfCloned(folder))
        moveAside(folder, name);
    } catch (error) {
      console.error(`Could not clear ${folder} away:`, error);
    }
  }
  for (const name of namesIn(privateCacheFolder(host, ""))) {
    if (existsSync(path.join(workspaces, name))) continue;
    try {
      moveAside(privateCacheFolder(host, name), `cache-${name}`);
    } catch (error) {
      console.error(`Could not clear the cache of ${name} away:`, error);
    }
  }
  const scratch = namesIn(path.join(folders.state, "projects")).flatMap((project) =>
    scratchFilesOf(path.join(folders.state, "projects", project)),
  );
  const removals = scratch.map((file) => rm(file, { recursive: true, force: true }));
  Promise.all([...removals, removeStaleRunFolders(host)]).catch((error: unknown) =>
    console.error("Could not clear leftovers away:", error),
  );
}

/**
 * The same for the volumes of the Docker engine that `job` uses, which only that can list. Resolves once it has, with
 * the function that removes them. Docker refuses to remove one that a container has come to use since.
 */
export async function findLeftoverVolumes(
  parts: GcParts,
  job: Job,
): Promise<(stop: AbortSignal) => Promise<void>> {
  const { folders, journal, sandboxes } = parts;
  const { sandbox } = job.task.binding;
  const backend = await sandboxes.backend(sandbox);
  const host = hostOf(folders.state, sandbox);
  const isLeftOver = (name: string): boolean =>
    !isInUse(parts, name) && !existsSync(workspaceFolder(host, name));
  const names = (await backend.listWorkspaces()).filter(isLeftOver);
  return async (stop) => {
    for (const name of names) {
      if (stop.aborted || !isLeftOver(name)) continue;
      if (isSpent(journal, name) || (await measureLeftover(job, backend, name)).risk === null)
        await backend.removeWorkspace(name);
    }
  };
}

/** Equal for tasks whose workspaces are on the same machine or cluster. */
export function placeOf({ binding: { sandbox } }: Task): string {
  return [
    sandbox.backend,
    sandbox.dockerHost ?? sandbox.hostEnv.DOCKER_HOST,
    sandbox.hostEnv.PITWALL_KUBE_CONTEXT,
    sandbox.hostEnv.PITWALL_KUBE_NAMESPACE,
  ].join(" ");
}

async function* garbageOf(parts: GcParts): AsyncGenerator<Garbage> {
  const { state } = parts.journal;
  const tasks = Object.values(state.tasks);
  const hasWorkspace = (task: Task): boolean => Boolean(executionOf(state, task)?.workspaceName);
  for (const task of tasks.filter((each) => !isOpen(each) && hasWorkspace(each))) {
    const job = parts.scheduler.jobOf(task.id);
    const measurement = job.execution.attached
      ? { bytes: null, risk: "it is in use" }
      : await measureWorkspace(job);
    yield { what: `${task.alias}'s workspace`, ...measurement, remove: () => job.workspace.discard() };
  }

  const backends: Backend[] = [];
  const seen = new Set<string>();
  for (const task of new Map(tasks.map((each) => [placeOf(each), each])).values()) {
    const backend = await parts.sandboxes.backend(task.binding.sandbox).catch(() => null);
    if (!backend) continue;
    backends.push(backend);
    await backend.stopLeftovers();
    for (const name of await backend.listWorkspaces()) {
      // Backends on this machine share one folder of workspaces.
      if (seen.has(name) || isInUse(parts, name)) continue;
      seen.add(name);
      const measurement = await measureLeftover(parts.scheduler.jobOf(task.id), backend, name);
      const what = `the leftover workspace ${name}`;
      yield { what, ...measurement, remove: () => backend.removeWorkspace(name) };
    }
  }
  yield* preparedCopies(parts);
  yield* unusedCaches(parts, backends);
  yield* unusedPrograms(parts, backends);
}

/** They are made again after the next set-up. */
async function* preparedCopies({ folders, journal, sandboxes }: GcParts): AsyncGenerator<Garbage> {
  const host = hostOf(folders.state, { hostEnv: {}, workspaces: "auto" });
  for (const { id, root } of Object.values(journal.state.projects)) {
    const pool = sandboxes.prewarmed.checksOf(id);
    if (!pool?.workspaces.length) continue;
    const parts = pool.workspaces.flatMap((name) => [
      workspaceFolder(host, name),
      privateCacheFolder(host, name),
    ]);
    const sizes = (await Promise.all(parts.map(diskUsage))).filter((size) => size !== null);
    const bytes = sizes.length > 0 ? sizes.reduce((sum, size) => sum + size) : null;
    yield { what: `the prepared copies for checks of ${root}`, bytes, risk: null, remove: () => pool.drop() };
  }
}

/** Those of hosted agents. They are fetched or copied again when a task needs one. */
async function* unusedPrograms(
  { folders, journal, sandboxes }: GcParts,
  backends: Backend[],
): AsyncGenerator<Garbage> {
  const kept = keptPrograms(folders.state);
  const unused = (await kept.idle()).filter(({ usedAt }) => Date.now() - usedAt > PROGRAM_KEPT_MS);
  for (const { name } of unused) {
    const bytes = await diskUsage(kept.folderOf(name));
    yield { what: `the unused program ${name}`, bytes, risk: null, remove: () => kept.remove(name) };
  }
  // Every running sandbox has the copy mounted.
  if (Object.values(journal.state.tasks).some(isOpen)) return;
  for (const { name: backend, programCopies: copies } of backends) {
    for (const name of (await copies?.list()) ?? []) {
      const bytes = await copies?.measure(name);
      const remove = (): Promise<void> => sandboxes.prewarmed.drop().then(() => copies?.remove(name));
      if (bytes) yield { what: `${backend}'s copy of the agents' programs`, bytes, risk: null, remove };
    }
  }
}

function isInUse({ journal: { state }, sandboxes }: GcParts, name: string): boolean {
  const uses = ({ id, workspaceName, step }: Execution): boolean =>
    name === workspaceName || (name === checkWorkspaceOf(id) && step?.kind === "check");
  const executions = Object.values(state.tasks).flatMap((task) => executionOf(state, task) ?? []);
  return sandboxes.isStarting(name) || executions.some(uses);
}

/** Whether the name alone says that a leftover holds no work: a check's, a template, or one whose removal had begun. */
function isSpent(journal: Journal, workspace: string): boolean {
  const isCopy = [checkWorkspaceOf(""), TEMPLATE_PREFIX].some((prefix) => workspace.startsWith(prefix));
  return isCopy || wasRemoved(journal, workspace);
}

/** A clone that has not got as far as its files. `IS_HALF_CLONED` asks the same inside a sandbox. */
function isHalfCloned(folder: string): boolean {
  return namesIn(folder).join() === ".git" && !existsSync(path.join(folder, ".git", "index"));
}

/** Any that is not spent goes only if no task has used it. */
async function measureLeftover(job: Job, backend: Backend, workspace: string): Promise<Measurement> {
  const mayAlwaysGo = isSpent(job.journal, workspace);
  try {
    const { spec } = await gatherInputs(job, backend, "agent");
    const bare = { ...spec, services: [], cache: null, workspace };
    const sandbox = await openSandbox(backend, bare, { onProgress: () => undefined });
    try {
      const { exitCode, stdout } = await sandbox.control.run(
        `${IS_UNUSED_PREWARM} || ${IS_HALF_CLONED} || ls -A`,
      );
      const mayGo = mayAlwaysGo || (exitCode === 0 && stdout.length === 0);
      const risk = mayGo ? null : "it has files, and belongs to no task in this journal";
      return { bytes: await sizeInside(sandbox.control), risk };
    } finally {
      await sandbox.stop();
    }
  } catch (error) {
    return { bytes: null, risk: mayAlwaysGo ? null : messageOf(error) };
  }
}

/** Package caches and search indexes that nothing uses, which can be rebuilt. A project's commits stay, as its disk may only be unplugged. */
export async function* unusedCaches(parts: GcParts, backends: Backend[]): AsyncGenerator<Garbage> {
  const { projects, tasks } = parts.journal.state;
  const busy = new Set(Object.values(tasks).flatMap((task) => (isOpen(task) ? task.project : [])));
  const gone = Object.values(projects).filter(({ id, root }) => !busy.has(id) && isGone(root));
  const local = folderCaches(hostOf(parts.folders.state, { hostEnv: {}, workspaces: "auto" }));
  for (const caches of [local, ...backends.flatMap((backend) => backend.caches ?? [])]) {
    for (const name of await caches.list()) {
      const project = Object.values(projects).find(({ id }) => name.startsWith(`${id}-`));
      const kind = name.slice((project?.id.length ?? 0) + 1);
      // Agents and their code could write to these, so nothing reads them any more.
      const isOld = kind === "agent" || kind === "check";
      // An eval removes its own, unless the engine is killed.
      const isEvals = kind.startsWith("eval-") && !hasEvalAtWork(parts);
      if (!project || !(isOld || isEvals || gone.includes(project))) continue;
      yield {
        what: `the ${isOld ? `${kind}s' old` : kind} package cache for ${project.root}`,
        bytes: await caches.measure(name),
        risk: null,
        async remove() {
          if (!isOld && !isEvals) await parts.sandboxes.prewarmed.drop();
          await caches.remove(name);
        },
      };
    }
  }

  for (const { root, files } of (await parts.indexes.stored()).filter((index) => isGone(index.root))) {
    const stats = await Promise.all(files.map((file) => stat(file).catch(() => ({ size: 0 }))));
    yield {
      what: `the search index of ${root}`,
      bytes: stats.reduce((sum, { size }) => sum + size, 0),
      risk: null,
      async remove() {
        await parts.indexes.stop(root);
        for (const file of files) await rm(file, { force: true });
      },
    };
  }
}

function hasEvalAtWork({ journal: { state }, sandboxes }: GcParts): boolean {
  return (
    sandboxes.checkouts.size > 0 ||
    Object.values(state.tasks).some((task) => task.eval && isActive(task.state))
  );
}

/** The journal records a removal before it is carried out. */
function wasRemoved(journal: Journal, workspace: string): boolean {
  return Object.keys(journal.state.tasks).some((task) => {
    const assigned = journal.eventsOfType(task, "workspace.assigned");
    const at = assigned.findLastIndex(({ name }) => name === workspace);
    const [from, until] = [assigned[at]?.seq, assigned[at + 1]?.seq ?? Infinity];
    return (
      from !== undefined &&
      journal.eventsOfType(task, "workspace.removed").some(({ seq }) => seq > from && seq < until)
    );
  });
}

/** Half-made stores, and packs that were on their way in or out. */
function scratchFilesOf(project: string): string[] {
  const starting = (prefix: string, ...parts: string[]): string[] =>
    namesIn(path.join(project, ...parts))
      .filter((name) => name.startsWith(prefix))
      .map((name) => path.join(project, ...parts, name));
  return [
    ...starting("store.git."),
    ...starting("tmp_", "store.git", "objects"),
    ...starting("tmp_", "store.git", "objects", "pack"),
  ];
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}
