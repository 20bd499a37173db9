import { Failure } from "../../../protocol/failure.ts";
import type { State } from "../../../protocol/state.ts";
import { queueEdits } from "../../features/editor/queue.ts";
import { takeBase } from "../../services/git/base.ts";
import type { Caller } from "../caller.ts";
import { inTurn } from "../../base/locks.ts";
import type { Job } from "../../workspace/task-handle.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { hasUncheckedCommits, takeBranchCommits } from "./branch-commits.ts";
import { planRebase } from "./rebase.ts";
import { findSource, latestSource } from "./sources.ts";
import { carryOn } from "./take.ts";

/** Queues a rebase onto the latest of what the task follows, or onto what the person names. */
export function sync(
  job: Job,
  onto: string | undefined,
  caller: Caller,
): Promise<{ summary: string; notices: string[] }> {
  return inTurn(`sync ${job.task.id}`, async () => {
    const { repo, store, engine, project } = job;
    await takeBranchCommits(job);
    await refuseUnready(job, onto);
    const lookup = { state: engine.journal.state, repo, env: caller.env };
    const source = await (onto === undefined ? latestSource(lookup, job.task) : findSource(lookup, onto));
    const { id: task, alias, head, base: old, pullRequest } = job.task;
    if (!source)
      throw new Failure(
        "usage",
        `${alias} follows no branch that is here. Name one: pitwall sync ${alias} --onto main`,
      );
    if (leadsTo(lookup.state, source.follows, task))
      throw new Failure("usage", `${source.name} is built on ${alias}, so ${alias} cannot be built on it.`);

    const base = await inTurn(project.id, () => takeBase(repo, store, task, false, source));
    const { name, notices = [] } = source;
    const isCurrent = await store.isAncestor(base.commit, head ?? old.commit);
    const incoming = { kind: "base", base, name } as const;
    // A trial, to refuse at once. What is queued may settle a conflict, so then the loop finds out.
    if ((!isCurrent || onto !== undefined) && !job.task.incoming?.length)
      await planRebase(job, incoming, job.task.state === "done" ? (head ?? old.commit) : lastCheckpoint(job));
    await queueEdits(job, caller.actor);
    if (isCurrent && onto === undefined) {
      const hasMore = Boolean(job.task.incoming?.length) || hasUncheckedCommits(job);
      const more = hasMore ? await carryOn(job, caller, () => []) : [];
      return { summary: `${alias} is up to date with ${name}.`, notices: [...notices, ...more] };
    }
    // First, or the agent would hear that its clone lacks these changes.
    engine.journal.append({ type: "base.moved", task, head: base.commit });
    const more = await carryOn(job, caller, () => [
      { type: "incoming.queued", task, incoming, by: caller.actor },
    ]);
    const next = pullRequest ? [`\`pitwall pr ${alias}\` updates the pull request afterwards.`] : [];
    return { summary: `Rebasing ${alias} onto ${name}.`, notices: [...notices, ...more, ...next] };
  });
}

async function refuseUnready({ task, root, store, execution }: Job, onto: string | undefined): Promise<void> {
  const { alias, head, landed, merging, incoming = [], base } = task;
  if (task.parent !== null) throw new Failure("failed", `${alias} is a subtask. Sync ${root.alias} instead.`);
  if (head !== null && landed === head && task.state === "done")
    throw new Failure("failed", `${alias} has landed, so there is nothing to sync.`);
  const isMerging = merging !== null && !(await store.isAncestor(merging, head ?? base.commit));
  if (isMerging || execution.conflicts.length > 0 || incoming.some(({ kind }) => kind === "base"))
    throw new Failure("failed", `${alias} is still taking in newer work. Sync again when it is done.`);
  if (onto !== undefined && task.pullRequest && base.follows === task.pullRequest.url)
    throw new Failure(
      "usage",
      `${alias} builds on a pull request, whose commits --onto would drop. Sync it without.`,
    );
}

function leadsTo(state: State, follows: string | undefined, task: string): boolean {
  return (
    follows !== undefined && (follows === task || leadsTo(state, state.tasks[follows]?.base.follows, task))
  );
}
