import { rm } from "node:fs/promises";
import type { Params } from "../../../protocol/commands.ts";
import type { Removal } from "../../../protocol/commands/work.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { rootOf } from "../../../protocol/plan.ts";
import { isFinished } from "../../../protocol/state.ts";
import { plural } from "../../../protocol/text.ts";
import type { Actor } from "../../../protocol/values.ts";
import { CACHE_PATH } from "../../../sandbox/backend.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import { fingerprintFile } from "../../services/secrets/secrets.ts";
import type { Job } from "../../tasks/job.ts";
import { removeBranch, restoreBranch } from "../../tasks/task-branch.ts";
import { lastCheckpoint, workOutside } from "../../workspace/clone.ts";
import { VERSION_FILE } from "../../workspace/package-cache.ts";
import type { LandingScanner, TaskParts } from "./landings.ts";

// Archives and removes finished tasks.

const MEASURE_TIMEOUT_MS = 5 * 60_000;
/** With the private package cache, where there is one, since that goes too. */
const MEASURE = `[[ -f ${VERSION_FILE} ]] && set -- ${CACHE_PATH}; du -skxc . "$@" | tail -n 1`;

/** The worktrees that the person edits tasks in. */
export interface Worktrees {
  hasWorktree(job: Job): Promise<boolean>;
  /** Returns why it has to stay, or null. */
  removeWorktree(job: Job): Promise<string | null>;
}

export interface RemovalParts {
  worktrees: Worktrees;
  landings: LandingScanner;
  /** Called while the task's refs still exist. If it fails, nothing more is removed. */
  beforeRemoval: () => Promise<unknown>;
}

export interface Measurement {
  bytes: number | null;
  /** Why the workspace may hold work that is on no ref. */
  risk: string | null;
}

export async function archive(job: Job, by: Actor, worktrees: Worktrees): Promise<string[]> {
  assertFinished(job, "archive");
  if (!job.task.archived) job.journal.append({ type: "task.archived", task: job.task.id, by });
  await removeBranch(job);
  return freeWorkspaces(job, worktrees);
}

export async function unarchive(job: Job, by: Actor): Promise<string[]> {
  const { task, journal } = job;
  if (!task.archived) return [`${task.alias} was not archived.`];
  journal.append({ type: "task.unarchived", task: task.id, by });
  const problem = await restoreBranch(job);
  return problem === null ? [] : [problem];
}

/** Their sandboxes and services end with them. Returns a sentence for each workspace that has to stay. */
export async function freeWorkspaces(job: Job, worktrees: Worktrees): Promise<string[]> {
  const worktree = await worktrees.removeWorktree(job).catch(messageOf);
  const kept = worktree === null ? [] : [worktree];
  for (const member of familyOf(job)) {
    await waitUntilIdle(member);
    if (member.execution.workspaceName === null) continue;
    const reason = await member.workspace.discard().catch(messageOf);
    if (reason !== null) kept.push(`${member.task.alias}'s workspace stays: ${reason}`);
  }
  return kept;
}

/** Deletes a finished task. Its record stays in the journal, so its alias is never given out again. */
export async function remove(
  { worktrees, landings, beforeRemoval }: RemovalParts,
  job: Job,
  { dryRun, force }: Params<"task.remove">,
  by: Actor,
): Promise<Removal> {
  const { journal, repo } = job;
  const { id, alias, branch, project } = job.task;
  const assertUnused = (): void => {
    assertFinished(job, "remove");
    if (
      job.task.intent !== null ||
      familyOf(job).some(({ execution, workspace }) => execution.attached || workspace.hasSecondShell)
    )
      throw new Failure(`${alias} is in use. Hand its shell back, or let it land, and try again.`);
  };
  assertUnused();
  await landings.scan(project);
  const family = familyOf(job);
  const loses: string[] = [];
  for (const member of family) loses.push(...(await lossesOf(member)));
  const hasWorkspace = family.some(({ execution }) => execution.workspaceName !== null);
  const removal: Removal = {
    task: alias,
    removed: false,
    deletes: [
      `the task ${alias}${family.length > 1 ? ` and ${plural(family.length - 1, job.task.race ? "attempt" : "subtask")}` : ""}`,
      ...(hasWorkspace ? ["its workspace"] : []),
      ...((await worktrees.hasWorktree(job)) ? ["its editor worktree"] : []),
      "its checkpoints",
      "the replies, outputs and pictures in its log",
    ],
    stays: [
      ...((await repo.resolve(`refs/heads/${branch}`)) ? [`the branch ${branch}`] : []),
      "its goal, messages, cost and lineage, so `why` still answers",
    ],
    loses,
    notices: [],
  };
  if (dryRun || (loses.length > 0 && !force)) return removal;

  // Not even by force: these files are the person's own.
  const kept = await worktrees.removeWorktree(job);
  if (kept !== null) throw new Failure(kept);
  await beforeRemoval();
  assertUnused();
  journal.append({ type: "removal.started", task: id, by });
  const notices = await purge(job).then(
    () => [],
    (error: unknown) => [`Not all of it is deleted yet (${messageOf(error)}). \`pitwall gc\` tries again.`],
  );
  return { ...removal, removed: true, notices };
}

/** Completes removals that a crash or an unreachable backend interrupted. */
export async function finishRemovals({ journal, scheduler }: TaskParts): Promise<void> {
  const failures: unknown[] = [];
  for (const { id, removal } of Object.values(journal.state.tasks))
    if (removal === "started")
      await purge(scheduler.jobOf(id)).catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}

/** The task's own job, and that of every subtask that it ever had. */
export function familyOf(job: Job): Job[] {
  const { journal, scheduler } = job;
  const { state } = journal;
  const children = Object.values(state.tasks).filter(
    (task) => !isRoot(task) && rootOf(state, task).id === job.task.id,
  );
  return [job, ...children.map(({ id }) => scheduler.jobOf(id))];
}

export function assertFinished(job: Job, verb: string): void {
  const { task, root } = job;
  if (!isRoot(task))
    throw new Failure(
      `${task.alias} is ${task.isAttempt ? "an attempt" : "a subtask"}. You can ${verb} only ${root.alias} as a whole.`,
    );
  const open = familyOf(job).find((member) => !isFinished(member.task.state))?.task;
  if (open)
    throw new Failure(
      `${open.alias} is ${open.state}. To ${verb} ${task.alias}, let it finish, or run \`pitwall cancel ${open.alias}\` first.`,
    );
}

/** Waits for a finished task's last step. One that was reopened meanwhile could keep the caller for hours. */
export async function waitUntilIdle(job: Job): Promise<void> {
  if (isFinished(job.task.state)) await job.scheduler.idle(job);
}

async function lossesOf(job: Job): Promise<string[]> {
  const { alias, state, head, landed, base } = job.task;
  await waitUntilIdle(job);
  const picked = job.task.isAttempt ? (job.root.race?.picked ?? null) : null;
  // The person has chosen another.
  if (picked !== null && picked !== job.task.subtask) return [];
  const { risk } = job.execution.workspaceName === null ? { risk: null } : await measureWorkspace(job);
  const outside = risk === null ? [] : [`what ${alias}'s workspace holds, as ${risk}`];
  // The task has its files and commits.
  if (picked !== null) return outside;
  // A merged subtask's files are in its parent's commit.
  const isMerged = !isRoot(job.task) && state === "done";
  const unfinished =
    isMerged || job.execution.checkpoint === null || (job.task.plan && head !== null)
      ? []
      : await job.store.changedFiles(head ?? base.commit, lastCheckpoint(job));
  const isOnlyHere =
    job.kind.destination !== "parent" &&
    head !== null &&
    ![landed, base.commit].includes(head) &&
    !(await job.repo.ask(["for-each-ref", "--count=1", "--contains", head]));
  return [
    ...(isOnlyHere ? [`${alias}'s commits, which have not landed and are on no branch of yours`] : []),
    ...(unfinished.length > 0
      ? [`${alias}'s uncommitted changes to ${plural(unfinished.length, "file")}`]
      : []),
    ...outside,
  ];
}

/** Every step can be repeated. */
async function purge(job: Job): Promise<void> {
  const { journal, sandboxes } = job;
  const family = familyOf(job);
  for (const { workspace, execution, task, ids } of family) {
    if (execution.workspaceName === null) continue;
    await workspace.close(() => false);
    await (await sandboxes.backend(task.binding.sandbox)).removeWorkspace(execution.workspaceName);
    journal.append({ type: "workspace.removed", ...ids });
  }
  const tasks = family.map(({ task }) => task.id);
  const prefixes = tasks.map((task) => `refs/tasks/${task}`);
  const deletions = await job.store.run(["for-each-ref", "--format=delete %(refname)", ...prefixes]);
  if (deletions) await job.store.run(["update-ref", "--stdin"], { input: `${deletions}\n` });
  await rm(fingerprintFile(job.store, job.task.id), { force: true });
  journal.blobs.erase(tasks);
  journal.append({ type: "removal.finished", task: job.task.id });
}

/** Takes a checkpoint, and says what deleting the workspace would then free and lose. */
export async function measureWorkspace(job: Job): Promise<Measurement> {
  try {
    const { sandbox, leave } = await job.workspace.visit();
    try {
      const risk = await workOutside(job, sandbox.control, await job.workspace.checkpoint()).catch(messageOf);
      return { risk, bytes: await sizeInside(sandbox.control) };
    } finally {
      await leave();
    }
  } catch (error) {
    return { bytes: null, risk: `it cannot be opened (${messageOf(error)})` };
  }
}

/** Measured from within, which is the same for a folder, a volume and a pod. */
export async function sizeInside(control: Control): Promise<number | null> {
  const measured = await control.run(MEASURE, { timeoutMs: MEASURE_TIMEOUT_MS }).catch(() => null);
  const kilobytes = parseInt(measured?.stdout.toString() ?? "");
  return Number.isNaN(kilobytes) ? null : kilobytes * 1024;
}
