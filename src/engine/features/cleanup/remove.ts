import { rm } from "node:fs/promises";
import type { Params } from "../../../protocol/commands.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { plural } from "../../../protocol/text.ts";
import type { Removal } from "../../../protocol/commands/work.ts";
import type { Actor } from "../../../protocol/values.ts";
import type { Engine } from "../../server/engine.ts";
import { fingerprintFile } from "../../services/secrets/secrets.ts";
import type { Job } from "../../tasks/job.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { withWorktree } from "../editor/follow.ts";
import { removeWorktree } from "../editor/remove.ts";
import { cameToRest, familyOf, refuseUnlessOver } from "./archive.ts";
import { lookForLanded } from "./lookout.ts";
import { surveyWorkspace } from "./survey.ts";

/** Deletes a finished task. Its record stays in the journal, so its alias is never given out again. */
export async function remove(
  engine: Engine,
  job: Job,
  { dryRun, force }: Params<"task.remove">,
  by: Actor,
): Promise<Removal> {
  const { journal, repo } = job;
  const { id, alias, branch, project } = job.task;
  const refuseInUse = (): void => {
    refuseUnlessOver(job, "remove");
    if (job.task.intent !== null || familyOf(job).some(({ execution }) => execution.attached))
      throw new Failure("failed", `${alias} is in use. Hand its shell back, or let it land, and try again.`);
  };
  refuseInUse();
  await lookForLanded(engine, project);
  const family = familyOf(job);
  const loses: string[] = [];
  for (const member of family) loses.push(...(await lossesOf(member)));
  const hasWorkspace = family.some(({ execution }) => execution.workspaceName !== null);
  const removal: Removal = {
    task: alias,
    removed: false,
    deletes: [
      `the task ${alias}${family.length > 1 ? ` and ${plural(family.length - 1, "subtask")}` : ""}`,
      ...(hasWorkspace ? ["its workspace"] : []),
      ...((await withWorktree(job, ({ exists }) => Promise.resolve(exists))) ? ["its editor worktree"] : []),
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
  const kept = await removeWorktree(job);
  if (kept !== null) throw new Failure("failed", kept);
  // The warehouse takes the task's lines from the refs that are about to go.
  await engine.lineage.current();
  refuseInUse();
  journal.append({ type: "removal.started", task: id, by });
  const notices = await purge(job).then(
    () => [],
    (error: unknown) => [`Not all of it is deleted yet (${messageOf(error)}). \`pitwall gc\` tries again.`],
  );
  return { ...removal, removed: true, notices };
}

/** Those that a crash, or a backend that did not answer, has left half done. */
export async function finishRemovals({ journal, scheduler }: Engine): Promise<void> {
  const failures: unknown[] = [];
  for (const { id, removal } of Object.values(journal.state.tasks))
    if (removal === "started")
      await purge(scheduler.jobOf(id)).catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}

async function lossesOf(job: Job): Promise<string[]> {
  const { alias, parent, state, head, landed, base } = job.task;
  await cameToRest(job);
  const { risk } = job.execution.workspaceName === null ? { risk: null } : await surveyWorkspace(job);
  // A merged subtask's files are in its parent's commit.
  const isMerged = parent !== null && state === "done";
  const unfinished =
    isMerged || job.execution.checkpoint === null || (job.task.plan && head !== null)
      ? []
      : await job.store.changedFiles(head ?? base.commit, lastCheckpoint(job));
  const isOnlyHere =
    parent === null &&
    head !== null &&
    ![landed, base.commit].includes(head) &&
    !(await job.repo.ask(["for-each-ref", "--count=1", "--contains", head]));
  return [
    ...(isOnlyHere ? [`${alias}'s commits, which have not landed and are on no branch of yours`] : []),
    ...(unfinished.length > 0
      ? [`${alias}'s uncommitted changes to ${plural(unfinished.length, "file")}`]
      : []),
    ...(risk === null ? [] : [`what ${alias}'s workspace holds, as ${risk}`]),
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
