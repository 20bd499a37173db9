import { randomUUID } from "node:crypto";
import path from "node:path";
import type { Params } from "../../../protocol/commands.ts";
import type { NewEvent } from "../../../protocol/events.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { ImportReport } from "../../../protocol/commands/work.ts";
import { headline, plural } from "../../../protocol/text.ts";
import { approvalView, taskView } from "../../../protocol/views.ts";
import type { Engine } from "../../server/engine.ts";
import { freeBranchName } from "../../services/git/branch.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { Store } from "../../services/git/store.ts";
import { judgeCommand, type Policy } from "../../services/policy/judge.ts";
import { settingsAt } from "../../services/settings.ts";
import { bind, bindingNotices, keyedEnvironment } from "../../tasks/binding.ts";
import { weakenedTests } from "../../tasks/checks/judge.ts";
import { publish } from "../../tasks/delivery.ts";
import { type Caller, type Job, TITLE_LENGTH } from "../../tasks/job.ts";
import { askAboutCheck, askAboutPlan, hasImportedPlan } from "../../tasks/plans/proposal.ts";
import { planProblems } from "../../tasks/plans/proposal.ts";
import { registerProject } from "../../tasks/projects.ts";
import { type Created, memoryEvents, planEvents } from "./records.ts";
import { readTaskFile, type SharedTask } from "./task-file.ts";
import { refuseMissing, type Unpacked, unpackWork } from "./unpack.ts";

/** Makes a paused task of a teammate's file, under this person's own settings. Any fault is found before it is recorded. */
export async function importTask(
  engine: Engine,
  params: Params<"task.import">,
  caller: Caller,
): Promise<ImportReport> {
  const { journal, folders, secrets, scheduler } = engine;
  const file = path.resolve(caller.cwd, params.file);
  const { work, ...words } = await readTaskFile(file);
  const root = await findRoot(caller.cwd);
  const repo = new Git(root);
  await refuseMissing(repo, work);
  const settings = await settingsAt(engine, root, caller.env);
  const env = await keyedEnvironment(engine, caller, settings);
  const approvals = params.approvals ?? null;
  const binding = await bind({ stateFolder: folders.state, env, settings, mode: approvals });
  const shared = {
    ...secrets.maskAll(words),
    from: { ...words.from, name: headline(words.from.name, 60) },
    work,
  };
  const mode = words.plan ? "hands-off" : words.mode;
  const isQuestion = mode === "question";
  const check = isQuestion ? null : (params.check ?? settings.check);
  const theirCheck =
    !isQuestion && params.check === undefined && shared.check !== check ? shared.check : null;
  await refuseForbidden(shared, theirCheck, binding.policy);

  const project = registerProject(journal, root);
  const store = new Store(folders.state, project);
  const { job, unpacked } = await scheduler.creation.run(async () => {
    // The id is in the commits' trailers, so it stays unless this task has been here before.
    const task = shared.id in journal.state.tasks ? randomUUID() : shared.id;
    const commits = await store.importing(() => unpackWork(repo, store, task, file, work));
    const alias = `t${journal.state.counts.tasks + 1}`;
    const title = headline(shared.goal, TITLE_LENGTH);
    const created: Created = {
      type: "task.created",
      ...{ task, alias, project, title, check, approvals, binding, goal: shared.goal, base: commits.base },
      ...{ mode, budget: {}, parent: null, subtask: null, by: caller.actor },
      branch: await freeBranchName(repo, alias, title),
      checkIsDefault: params.check === undefined,
      planned: shared.plan !== null,
    };
    const ids = { task, execution: randomUUID() };
    const findings = await weakenedTests(store, commits.base.commit, commits.checkpoint);
    journal.append(
      created,
      { type: "execution.started", ...ids },
      ...memoryEvents(created, shared, journal.blobs),
      ...planEvents(created, shared, commits.head),
      // After the notes, which a rewind to these files must keep.
      ...workEvents(ids, commits),
      ...findings.map((finding): NewEvent => ({ type: "task.flagged", task, finding })),
      {
        type: "task.moved",
        task,
        state: "paused",
        reason: `Imported from ${shared.from.name}. \`pitwall resume ${alias}\` carries on.`,
        by: caller.actor,
      },
    );
    return { job: scheduler.jobOf(task), unpacked: commits };
  });
  if (theirCheck !== null) journal.append(askAboutCheck(job, theirCheck));
  if (hasImportedPlan(job)) journal.append(askAboutPlan(job));

  const problem = job.task.head === null ? null : await publish(job, job.task.head);
  return {
    task: taskView(journal.state, job.task),
    from: shared.from.name,
    instructions: shared.memory.instructions,
    approvals: job.approvals.map((approval) => approvalView(journal.state, approval)),
    notices: [
      ...bindingNotices(binding, settings, caller.env),
      ...importNotices(job, shared, unpacked),
      ...(problem ? [problem] : []),
    ],
  };
}

/** What the person's own rules deny is not even offered. */
async function refuseForbidden({ plan }: SharedTask, check: string | null, policy: Policy): Promise<void> {
  const problems = plan?.subtasks.length ? await planProblems(plan.subtasks, plan.setup, policy) : [];
  const verdict = check === null ? null : await judgeCommand(check, { ...policy, mode: "auto" });
  if (verdict?.decision === "deny")
    problems.push(`Its check cannot run here: ${verdict.reason} Give your own with --check.`);
  if (problems.length > 0) throw new Failure("failed", `Nothing was imported.\n${problems.join("\n")}`);
}

function workEvents(ids: Job["ids"], { base, head, checkpoint }: Unpacked): NewEvent[] {
  return [
    ...(head === base.commit
      ? []
      : [{ type: "work.accepted" as const, ...ids, commit: head, verified: false }]),
    { type: "workspace.reset", ...ids, commit: checkpoint, conflicts: [], rewind: false },
  ];
}

function importNotices({ task, journal }: Job, { id }: SharedTask, { base, foreign }: Unpacked): string[] {
  const earlier = id === task.id ? undefined : journal.state.tasks[id];
  return [
    ...(earlier ? [`This task has been here before, as ${earlier.alias}, which stays as it is.`] : []),
    ...(foreign > 0
      ? [
          `It builds on ${plural(foreign, "commit")} that ${base.branch ?? "HEAD"} lacks. The diff shows that too, and landing brings it along.`,
        ]
      : []),
  ];
}
