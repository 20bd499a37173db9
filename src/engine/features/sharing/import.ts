import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import type { Params } from "../../../protocol/commands.ts";
import type { ImportReport } from "../../../protocol/commands/work.ts";
import type { NewEvent } from "../../../protocol/events.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { headline, plural } from "../../../protocol/text.ts";
import type { Base } from "../../../protocol/values.ts";
import { approvalView, taskView } from "../../../protocol/views.ts";
import { takeBase, takeCommit } from "../../services/git/base.ts";
import { freeBranchName } from "../../services/git/branch.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { commitsBetween } from "../../services/git/commits.ts";
import { recordImported } from "../../services/git/filters.ts";
import { ENGINE_IDENTITY, Git } from "../../services/git/git.ts";
import { Store } from "../../services/git/store.ts";
import type { Blobs } from "../../services/journal/blobs.ts";
import { tagged } from "../../services/model/messages.ts";
import { judgeCommand, type Policy } from "../../services/policy/judge.ts";
import type { Services } from "../../services/services.ts";
import { settingsAt } from "../../services/settings.ts";
import { bind, bindingNotices } from "../../tasks/binding.ts";
import { weakenedTests } from "../../tasks/checks/judge.ts";
import { publish } from "../../tasks/delivery.ts";
import type { Handlers } from "../../tasks/handlers.ts";
import { type Caller, type Job, TITLE_LENGTH } from "../../tasks/job.ts";
import { KINDS } from "../../tasks/kinds/table.ts";
import { askAboutCheck, askAboutPlan, hasImportedPlan, planProblems } from "../../tasks/plans/proposal.ts";
import { registerProject } from "../../tasks/projects.ts";
import { hasRemoteBranches } from "../../tasks/references.ts";
import type { Scheduler } from "../../tasks/scheduler.ts";
import { damaged, readTaskFile, type SharedTask } from "./task-file.ts";

interface Unpacked {
  base: Base;
  head: string;
  checkpoint: string;
  /** How many commits from before the task the person's branch lacks. */
  foreign: number;
}

type Created = Extract<NewEvent, { type: "task.created" }>;

export function importHandlers(services: Services, scheduler: Scheduler): Pick<Handlers, "task.import"> {
  return { "task.import": (params, { caller }) => importTask(services, scheduler, params, caller) };
}

/** Makes a paused task of a teammate's file, under this person's own settings. Any fault is found before it is recorded. */
async function importTask(
  services: Services,
  scheduler: Scheduler,
  params: Params<"task.import">,
  caller: Caller,
): Promise<ImportReport> {
  const { journal, folders, secrets } = services;
  const file = path.resolve(caller.cwd, params.file);
  const { work, ...words } = await readTaskFile(file);
  const root = await findRoot(caller.cwd);
  const repo = new Git(root);
  await refuseMissingCommits(repo, work);
  const settings = await settingsAt(services, root, caller.env);
  const { env } = caller;
  const approvals = params.approvals ?? null;
  const binding = await bind(services, { env, settings, mode: approvals });
  const shared = {
    ...secrets.maskAll(words),
    from: { ...words.from, name: headline(words.from.name, 60) },
    work,
  };
  const mode = words.plan ? "hands-off" : words.mode;
  const { readOnly } = KINDS[mode];
  const check = readOnly ? null : (params.check ?? settings.check);
  const theirCheck = !readOnly && params.check === undefined && shared.check !== check ? shared.check : null;
  await refuseForbidden(shared, theirCheck, binding.policy);

  const project = registerProject(journal, root);
  const store = new Store(folders.state, project);
  const { job, unpacked } = await scheduler.creation.run(async () => {
    // The id is in the commits' trailers, so it stays unless this task has been here before.
    const task = shared.id in journal.state.tasks ? randomUUID() : shared.id;
    const commits = await store.importing(() => unpackWork(repo, store, task, file, work));
    const alias = `t${journal.state.counts.tasks + 1}`;
    const title = headline(shared.title ?? shared.goal, TITLE_LENGTH);
    const references = {
      ...((await hasRemoteBranches(repo, store, commits.base)) && { remoteBranches: true }),
      ...(shared.issues && { issues: shared.issues }),
    };
    const created: Created = {
      type: "task.created",
      ...{ task, alias, project, title, check, approvals, binding, goal: shared.goal, base: commits.base },
      ...{ mode, budget: {}, parent: null, subtask: null, by: caller.actor },
      branch: await freeBranchName(repo, alias, title),
      checkIsDefault: params.check === undefined,
      planned: shared.plan !== null,
      ...(Object.keys(references).length > 0 && { references }),
      ...(shared.withoutSecrets && !params.withSecrets && { withoutSecrets: true }),
    };
    const ids = { task, execution: randomUUID() };
    const findings = await weakenedTests(store, commits.base.commit, commits.checkpoint);
    const reason = `Imported from ${shared.from.name}. \`pitwall resume ${alias}\` carries on.`;
    journal.append(
      created,
      { type: "execution.started", ...ids },
      ...memoryEvents(created, shared, journal.blobs),
      ...planEvents(created, shared, commits.head),
      // After the notes, which a rewind to these files must keep.
      ...workEvents(ids, commits),
      ...findings.map((finding): NewEvent => ({ type: "task.flagged", task, finding })),
      { type: "task.moved", task, state: "paused", reason, by: caller.actor },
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
      ...(await bindingNotices(services.folders.state, binding, settings, caller.env, job.project.root)),
      ...importNotices(job, shared, unpacked),
      ...(problem ? [problem] : []),
    ],
  };
}

async function refuseMissingCommits(repo: Git, { needs }: SharedTask["work"]): Promise<void> {
  for (const commit of needs) {
    if (await repo.resolve(`${commit}^{commit}`)) continue;
    throw new Failure(
      `The task builds on commit ${commit.slice(0, 12)}, which ${repo.folder} does not have. Nothing was imported. Run \`git fetch\`, or go to a clone of the task's repository.`,
    );
  }
}

/** What the person's own rules deny is not even offered. */
async function refuseForbidden({ plan }: SharedTask, check: string | null, policy: Policy): Promise<void> {
  const problems = plan?.subtasks.length ? await planProblems(plan.subtasks, plan.setup, policy) : [];
  const verdict = check === null ? null : await judgeCommand(check, { ...policy, mode: "auto" });
  if (verdict?.decision === "deny")
    problems.push(`Its check cannot run here: ${verdict.reason} Give your own with --check.`);
  if (problems.length > 0) throw new Failure(`Nothing was imported.\n${problems.join("\n")}`);
}

/**
 * Checks the file's commits and puts them in the store. The base is always a commit of the person's own branch:
 * guides, skills, the image and the check's scripts come from there, and all that the file adds shows in the diff.
 */
async function unpackWork(
  repo: Git,
  store: Store,
  task: string,
  file: string,
  work: SharedTask["work"],
): Promise<Unpacked> {
  const own = await takeBase(repo, store, task, false);
  for (const commit of work.needs) await takeCommit(repo, store, commit);
  const { head } = work;
  let packName = "";
  try {
    await store.withScratchFile(async (pack) => {
      await writeFile(pack, work.pack, "base64");
      packName = await store.run(["index-pack", "--stdin", "--strict"], { files: { input: pack } });
    });
    for (const commit of [work.base, head, work.checkpoint ?? head])
      if ((await store.ask(["cat-file", "-t", commit])) !== "commit") throw new Error(`${commit} is missing`);
    if (!(await store.isAncestor(work.base, head))) throw new Error("the branch does not follow its base");
    if (work.checkpoint && !(await store.resolve(`${work.checkpoint}^`)))
      throw new Error("the checkpoint has no parent");
  } catch (error) {
    const cause = headline(messageOf(error).replace(/^git .*? failed in .*?: /, ""), 200);
    throw damaged(file, `its commits are not sound (${cause})`);
  }

  const commit = await store.ask(["merge-base", own.commit, work.base]);
  if (commit === null)
    throw new Failure(
      `The task shares no history with ${own.branch ?? "HEAD"}. Nothing was imported. Switch to the branch that it is for.`,
    );
  const checkpoint =
    work.checkpoint ?? (await store.commit(`${head}^{tree}`, [head], "Checkpoint", ENGINE_IDENTITY));
  await store.keep(task, "results", head);
  await store.keep(task, "checkpoints", checkpoint);
  const filtering = { repo, store, task, env: {}, rules: [commit], history: [commit] };
  await recordImported(filtering, await commitsBetween(store, [commit], [head, checkpoint]), async () => {
    const index = path.join(store.folder, "objects", "pack", `${packName.replace("\t", "-")}.idx`);
    return (await store.run(["show-index"], { files: { input: index } })).match(/\b[0-9a-f]{40,}\b/g) ?? [];
  });
  const foreign = Number(await store.run(["rev-list", "--count", `${commit}..${work.base}`]));
  return { base: { ...own, commit }, head, checkpoint, foreign };
}

function memoryEvents({ task, alias }: Created, shared: SharedTask, blobs: Blobs): NewEvent[] {
  const { from, memory, transcript, findings } = shared;
  const by = { ...from, channel: "import" };
  const handover = { kind: "fact", text: handoverOf(shared), source: from.name, done: false } as const;
  return [
    ...(transcript ?? []).map(({ voice, text }): NewEvent => ({
      type: "history.imported",
      task,
      body: blobs.put(`[imported, ${voice}] ${text}`),
    })),
    ...[...memory.notes, handover].map((note, index): NewEvent => ({
      type: "note.added",
      task,
      note: { ...note, id: `${alias}.${index + 1}` },
    })),
    ...memory.instructions.map((text): NewEvent => ({
      type: "task.instructed",
      task,
      body: blobs.put(tagged("instruction", text)),
      by,
      relayed: false,
    })),
    ...findings.map((finding): NewEvent => ({
      type: "task.flagged",
      task,
      finding: `Before the import: ${finding}`,
    })),
  ];
}

function handoverOf({ from, memory, plan, transcript }: SharedTask): string {
  const { summary, lastWords, lastCheck } = memory;
  return [
    `This task was taken over from ${from.name}. The work so far is in your clone: see git log and git status, and go on from there.`,
    plan?.subtasks.length &&
      `The plan there: ${plan.subtasks.map(({ title, done }) => `${title}${done ? " (done)" : ""}`).join("; ")}`,
    transcript && "recall searches the earlier agent's transcript.",
    summary && `The earlier agent's summary:\n${summary}`,
    lastWords && `The last thing that it said:\n${lastWords}`,
    lastCheck &&
      (lastCheck.passed
        ? "The last check there passed."
        : `The last check there failed:\n${lastCheck.output}`),
  ]
    .filter(Boolean)
    .join("\n");
}

/** The plan as a proposal. A finished subtask keeps its place, so that its check guards every later merge. */
function planEvents(root: Created, { plan }: SharedTask, head: string): NewEvent[] {
  if (!plan || plan.subtasks.length === 0) return [];
  const subtasks = plan.subtasks.map(({ id, title, detail, needs, check }) => ({
    id,
    title,
    detail,
    needs,
    check,
  }));
  const finished = plan.subtasks
    .filter(({ done }) => done)
    .flatMap(({ id: subtask, title, detail, check, handover }): NewEvent[] => {
      const task = randomUUID();
      return [
        {
          ...root,
          ...{ task, subtask, check, parent: root.task, planned: false, checkIsDefault: false, by: null },
          alias: `${root.alias}/${subtask}`,
          goal: `${title}\n\n${detail}`.trim(),
          title: headline(title, TITLE_LENGTH) || subtask,
          base: { commit: head, branch: null, includesUncommitted: false },
        },
        { type: "execution.started", task, execution: randomUUID() },
        { type: "subtask.started", task: root.task, subtask, child: task },
        { type: "subtask.merged", task: root.task, child: task, commit: head },
        // The one event that gives a task a result without a model's reply.
        { type: "plan.finished", task, result: handover ?? "" },
        { type: "task.moved", task, state: "done", reason: null, by: null },
      ];
    });
  return [
    { type: "plan.proposed", task: root.task, plan: { setup: plan.setup, hosts: [], subtasks } },
    ...finished,
  ];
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
    earlier !== undefined && `This task has been here before, as ${earlier.alias}, which stays as it is.`,
    task.withoutSecrets === true &&
      "It builds on code that may be a stranger's, so it gets no .worktreeinclude files or sandbox.env variables. If you trust the code, import it with --with-secrets.",
    foreign > 0 &&
      `It builds on ${plural(foreign, "commit")} that ${base.branch ?? "HEAD"} lacks. The diff shows that too, and landing brings it along.`,
  ].filter((notice) => notice !== false);
}
