import { Failure, UsageError } from "../../protocol/failure.ts";
import { isRoot } from "../../protocol/kinds.ts";
import type { State, Task } from "../../protocol/state.ts";
import type { Drift } from "../../protocol/views.ts";
import { KeyedMutex } from "../base/locks.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { startOfChanges, takeBase, tipOf } from "../services/git/base.ts";
import { usableServers } from "../services/mcp/servers.ts";
import { settingsAt } from "../services/settings.ts";
import { lastCheckpoint } from "../workspace/clone.ts";
import { signInOf } from "../workspace/sign-in.ts";
import { hasUncheckedCommits, takeBranchCommits } from "./incoming/edits.ts";
import { planRebase } from "./incoming/rebase.ts";
import { findSource, latestSource } from "./incoming/sources.ts";
import type { Caller, Job, Source } from "./job.ts";
import { queueEdits, queueWork } from "./steering.ts";

/** By task. */
const syncs = new KeyedMutex();

/** Queues a rebase onto the latest of what the task follows, or onto what the person names. */
export function sync(
  job: Job,
  onto: string | undefined,
  caller: Caller,
): Promise<{ summary: string; notices: string[] }> {
  return syncs.run(job.task.id, async () => {
    const { repo, store, journal } = job;
    await takeBranchCommits(job);
    job.assertAllows("sync");
    await refuseUnready(job, onto);
    const lookup = { state: journal.state, repo, online: { env: caller.env, hooks: job.scheduler.hooks } };
    const source = await (onto === undefined ? latestSource(lookup, job.task) : findSource(lookup, onto));
    const { id: task, alias, pullRequest } = job.task;
    const tip = tipOf(job.task);
    if (!source)
      throw new UsageError(
        `${alias} follows no branch that is here. Name one: pitwall sync ${alias} --onto main`,
      );
    if (leadsTo(lookup.state, source.follows, task))
      throw new UsageError(`${source.name} is built on ${alias}, so ${alias} cannot be built on it.`);

    const withholds = source.isUntrusted && onto !== undefined && !job.task.withoutSecrets;
    if (withholds) await refuseIfHoldsSecrets(job, source.name);

    const base = await store.importing(() => takeBase(repo, store, task, false, source));
    const { name, notices = [] } = source;
    const isCurrent = await store.isAncestor(base.commit, tip);
    const incoming = { kind: "base", base, name } as const;
    // A trial, to refuse at once. What is queued may settle a conflict, so then the loop finds out.
    if ((!isCurrent || onto !== undefined) && !job.task.incoming?.length)
      await planRebase(job, incoming, job.task.state === "done" ? tip : lastCheckpoint(job));
    await queueEdits(job, caller.actor);
    if (isCurrent && onto === undefined) {
      const hasMore = Boolean(job.task.incoming?.length) || hasUncheckedCommits(job);
      const more = hasMore ? await queueWork(job, caller, () => []) : [];
      return { summary: `${alias} is up to date with ${name}.`, notices: [...notices, ...more] };
    }
    // First, or the agent would hear that its clone lacks these changes.
    journal.append({ type: "base.moved", task, head: base.commit });
    const more = await queueWork(job, caller, () => [
      ...(withholds ? [{ type: "secrets.withheld", task } as const] : []),
      { type: "incoming.queued", task, incoming, by: caller.actor },
    ]);
    const next = pullRequest ? [`\`pitwall pr ${alias}\` updates the pull request afterwards.`] : [];
    const withheld = withholds
      ? [
          `${name} may hold a stranger's code, so from now on ${alias} gets no .worktreeinclude files, variables or shared package cache. If you trust the code, start another task with --from and --with-secrets.`,
        ]
      : [];
    return {
      summary: `Rebasing ${alias} onto ${name}.`,
      notices: [...notices, ...withheld, ...more, ...next],
    };
  });
}

async function refuseUnready({ task, store, execution }: Job, onto: string | undefined): Promise<void> {
  const { alias, head, landed, merging, incoming = [], base } = task;
  if (head !== null && landed === head && task.state === "done")
    throw new Failure(`${alias} has landed, so there is nothing to sync.`);
  const isMerging = merging !== null && !(await store.isAncestor(merging, tipOf(task)));
  if (isMerging || execution.conflicts.length > 0 || incoming.some(({ kind }) => kind === "base"))
    throw new Failure(`${alias} is still taking in newer work. Sync again when it is done.`);
  if (onto !== undefined && task.pullRequest && base.follows === task.pullRequest.url)
    throw new UsageError(
      `${alias} builds on a pull request, whose commits --onto would drop. Sync it without.`,
    );
}

/** Before a task moves onto a stranger's code. What its sandbox has been given cannot be taken back. */
async function refuseIfHoldsSecrets(job: Job, source: string): Promise<void> {
  const { task, project } = job;
  const servers = usableServers(await settingsAt(job, project.root, job.environment));
  const hasSecrets =
    signInOf(job) !== undefined ||
    task.binding.sandbox.variables.length > 0 ||
    (await readIncludedFiles(project.root)).length > 0 ||
    servers.some(({ place, entry }) => place === "sandbox" && JSON.stringify(entry).includes("${"));
  if (!hasSecrets) return;
  throw new Failure(
    `${source} may hold a stranger's code, and ${task.alias} has your .worktreeinclude files, variables or sign-in. Start another task with --from, and add --with-secrets if you trust the code.`,
  );
}

function leadsTo(state: State, follows: string | undefined, task: string): boolean {
  return (
    follows !== undefined && (follows === task || leadsTo(state, state.tasks[follows]?.base.follows, task))
  );
}

/** How far behind each of one project's tasks is. Nothing is fetched, and tasks with one source share a look at it. */
export async function driftOf(jobs: Job[]): Promise<Record<string, Drift>> {
  const sources = new Map<string, Source | null>();
  const drift: Record<string, Drift> = {};
  for (const job of jobs.filter(({ task }) => isOpen(task))) {
    const { task, repo, journal } = job;
    const key = JSON.stringify([task.base.follows, task.base.branch]);
    if (!sources.has(key))
      sources.set(key, await latestSource({ state: journal.state, repo }, task).catch(() => null));
    const source = sources.get(key);
    if (!source) continue;
    drift[task.id] = { behind: await countBehind(job, source.commit), of: source.name };
  }
  return drift;
}

async function countBehind({ task, repo, store }: Job, tip: string): Promise<number> {
  if (tip === task.base.commit) return 0;
  // The new commits are in the person's repository, and the task's own in the store.
  const env = { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(store.objectsFolder) };
  // What its agent is merging has no commit of the task's on it yet.
  const taken = [tipOf(task), startOfChanges(task)];
  const { stdout } = await repo.attempt(["rev-list", "--count", tip, "--not", ...taken], { env });
  return Number(stdout);
}

function isOpen(task: Task): boolean {
  const { state, head, landed } = task;
  return isRoot(task) && state !== "cancelled" && !(state === "done" && (head === null || landed === head));
}
