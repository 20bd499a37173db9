import { readFile, stat } from "node:fs/promises";
import path from "node:path";
import type { Params } from "../../../protocol/commands.ts";
import { type ExportReport, taskFileName } from "../../../protocol/commands/work.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { isRacing, isRoot } from "../../../protocol/kinds.ts";
import { childrenOf, isCoordinating } from "../../../protocol/plan.ts";
import { narrate } from "../../../protocol/present/narration.ts";
import { isActive, type State, type Task } from "../../../protocol/state.ts";
import { plural } from "../../../protocol/text.ts";
import { isUndone } from "../../../protocol/turns.ts";
import { originOf, startOfChanges } from "../../services/git/base.ts";
import { commitsBetween } from "../../services/git/commits.ts";
import { filteredBlobs } from "../../services/git/filter-records.ts";
import { shortName } from "../../services/git/other-branches.ts";
import { logEntryOf } from "../../services/model/messages.ts";
import { describeLeaks } from "../../services/secrets/scan.ts";
import type { Handlers } from "../../tasks/handlers.ts";
import { takeBranchCommits } from "../../tasks/incoming/edits.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import { filterUnfinished, leaksBeyond, learnSecrets } from "../../tasks/outgoing.ts";
import { refusePackOver, type SharedTask, writeTaskFile } from "./task-file.ts";
import { exportTrajectory } from "./trajectory.ts";

type SharedNote = SharedTask["memory"]["notes"][number];

interface Packed {
  work: SharedTask["work"];
  /** On the branch, and the agent's own. */
  commits: number;
  /** The person's, from before the task, that no remote has. */
  unpushed: number;
}

export const EXPORT_HANDLERS = {
  "task.export": async (params, context) =>
    exportTask(await context.job(params.task), params, context.caller),
  "task.trajectory": async ({ task, imageFolder }, context) =>
    exportTrajectory(await context.job(task), imageFolder),
} satisfies Partial<Handlers>;

/** Writes the task as it stands to one file. The task itself is left as it is. */
async function exportTask(job: Job, params: Params<"task.export">, caller: Caller): Promise<ExportReport> {
  const { secrets, journal } = job;
  const { alias, branch } = job.task;
  if (job.task.isAttempt || isRacing(job.task))
    throw new UsageError(
      `Pick one of ${job.root.alias}'s attempts first, and then export ${job.root.alias}.`,
    );
  if (!isRoot(job.task))
    throw new UsageError(`${alias} is a subtask. Export ${job.root.alias}, which holds the plan.`);
  await takeBranchCommits(job);
  // A secret may have become known since it was written down.
  await learnSecrets(job);

  // The plan and the branch are read in one instant, so that no merge falls between them.
  const { id, goal, mode, check, findings, state, withoutSecrets, references = {} } = job.task;
  const plan = planOf(job);
  const { work, commits, unpushed } = await packWork(job, params.keepSecrets ?? false);
  const words = secrets.maskAll({
    ...{ goal, check, findings, plan },
    ...(references.issues && { issues: references.issues, title: job.task.title }),
    memory: await memoryOf(job),
    transcript: params.transcripts ? transcriptOf(job) : null,
  });
  const from = {
    person: caller.actor.person,
    name: (await job.repo.ask(["config", "user.name"])) || caller.actor.name,
  };
  const file = path.resolve(caller.cwd, params.file ?? taskFileName(branch));
  const bytes = await writeTaskFile(
    file,
    { id, from, mode, withoutSecrets, ...words, work },
    params.overwrite ?? false,
  );

  const underWay = (plan ? childrenOf(journal.state, job.task) : []).filter(
    (child) => child.state !== "done",
  );
  const read = [
    ...(references.branches ?? []).filter((ref) => ref.startsWith("refs/heads/")).map(shortName),
    ...(references.repositories ?? []).map(({ root }) => root),
  ];
  const notices = [
    read.length > 0 && `The file lacks what the agent could only read here: ${read.join(", ")}.`,
    isActive(state) && `${alias} is still ${state} here. \`pitwall pause ${alias}\` stops it.`,
    unpushed > 0 &&
      `The file also holds ${plural(unpushed, "commit")} of yours that no remote has, since the task builds on that.`,
    job.task.base.includesUncommitted &&
      "The file also holds the uncommitted changes that the task began with.",
    underWay.length > 0 &&
      `Work that is not merged stays here, so these start again from their notes: ${underWay.map(({ subtask }) => subtask).join(", ")}.`,
  ].filter((notice) => notice !== false);
  return {
    ...{ task: alias, file, bytes, commits, needs: work.needs, notices },
    notes: words.memory.notes.length,
    subtasks: plan?.subtasks.length ?? 0,
    transcripts: words.transcript !== null,
  };
}

/** The task's branch and files, with whatever history a teammate cannot fetch from a remote. */
async function packWork(job: Job, keepSecrets: boolean): Promise<Packed> {
  const { store, task, execution, workspace } = job;
  const base = task.base.commit;
  const proposed = task.plan?.stage === "proposed" ? execution.candidate?.commit : null;
  const tip = proposed ?? task.head ?? base;
  const isSettled = task.state === "done" || isCoordinating(task) || Boolean(proposed);
  const latest = isSettled ? base : await workspace.latestCheckpoint();
  const tips = await filterUnfinished(job, latest === base ? [tip] : [tip, latest]);
  const [head = tip, checkpoint = null] = tips;

  const origin = await store.run(["rev-parse", originOf(task.base)]);
  const needs = await fetchable(job, origin);
  const revisions = (...wanted: string[]): string =>
    [...wanted, ...needs.map((commit) => `^${commit}`), ""].join("\n");
  const count = async (...wanted: string[]): Promise<number> =>
    Number(await store.run(["rev-list", "--count", "--stdin"], { input: revisions(...wanted) }));
  const leaks = keepSecrets ? [] : await leaksBeyond(job, needs, tips);
  // Masking would change the commits, so the person decides.
  if (leaks.length > 0)
    throw new Failure(
      `The task's commits hold ${describeLeaks(leaks)}, and a commit cannot be masked. Nothing was written. Once the secret is revoked, or if your teammate may have it, add --keep-secrets.`,
    );
  const input = revisions(...tips, ...(await lfsContent(job, needs, tips)));
  const pack = await store.withScratchFile(async (file) => {
    await store.run(["pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset"], {
      input,
      files: { output: file },
    });
    refusePackOver((await stat(file)).size);
    return readFile(file, "base64");
  });

  const unpushed = await count(origin);
  // In the middle of a merge, the commits lack what is being merged.
  const start = startOfChanges(task);
  return {
    work: { base: (await store.isAncestor(start, head)) ? start : base, head, checkpoint, needs, pack },
    commits: (await count(...tips)) - unpushed,
    unpushed,
  };
}

function planOf({ task: { plan }, journal }: Job): SharedTask["plan"] {
  if (!plan) return null;
  if (plan.stage === "drafting") return { setup: null, subtasks: [] };
  const subtasks = plan.entries.map(({ task, merged, check, ...subtask }) => ({
    ...subtask,
    // The first part of a split subtask has no check of its own.
    check: check ?? "true",
    done: merged,
    handover: merged ? (journal.state.tasks[task ?? ""]?.result ?? null) : null,
  }));
  return { setup: plan.setup, subtasks };
}

async function memoryOf({ task, store, memory, journal }: Job): Promise<SharedTask["memory"]> {
  const { instructions, notes, summary, lastCheck } = await memory.refresh(task, store);
  const all = [...notes, ...openQuestions(journal.state, task)];
  for (const child of task.plan ? childrenOf(journal.state, task) : []) {
    const own = await memory.refresh(child, store);
    const toSubtask = own.instructions
      .filter((text) => !instructions.includes(text))
      .map((text): SharedNote => ({ kind: "decision", text, source: "the developer", done: false }));
    for (const note of [...own.notes, ...toSubtask, ...openQuestions(journal.state, child)])
      all.push(ofSubtask(child, note));
  }
  return {
    instructions,
    summary,
    lastWords: task.result,
    lastCheck,
    notes: all.map(({ kind, text, source, done }) => ({ kind, text, source, done })),
  };
}

/** It arrives as a note of the plan's task, whose to-dos no subtask is shown. */
function ofSubtask({ subtask }: Task, note: SharedNote): SharedNote {
  if (note.kind !== "todo") return { ...note, text: `(${subtask}) ${note.text}` };
  const text = `(${subtask}) ${note.done ? "Done" : "To do"}: ${note.text}`;
  return { ...note, kind: "fact", done: false, text };
}

/** Approvals are not exported, but an unanswered question may be why the task is handed over. */
function openQuestions({ approvals }: State, { id }: Task): SharedNote[] {
  return Object.values(approvals)
    .filter(({ task, kind, call }) => task === id && kind === "question" && call !== null)
    .map(({ subject }) => ({
      kind: "todo",
      text: `Ask the developer again, since nobody has answered: ${subject}`,
      source: "the earlier agent",
      done: false,
    }));
}

/** As `pitwall log` shows it: without the model's thinking, images, and what a rewind has undone. */
function transcriptOf({ task, journal }: Job): SharedTask["transcript"] {
  return journal.eventsOf(task.id, { after: 0, family: !task.race }).flatMap((event) => {
    const own = ("task" in event && journal.state.tasks[event.task]) || task;
    const told = isUndone(own, event) ? null : narrate(logEntryOf(journal.blobs, event));
    const { subtask } = own;
    return told ? [{ voice: subtask ? `${subtask} ${told.voice}` : told.voice, text: told.text }] : [];
  });
}

/** The newest commits, up to `origin`, that a remote has. With no remote to go by, `origin` itself. */
async function fetchable({ repo }: Job, origin: string): Promise<string[]> {
  const unpushed = await repo.ask(["rev-list", "--boundary", origin, "--not", "--remotes"]);
  return unpushed?.match(/(?<=^-)\w+/gm) ?? [origin];
}

/** The blobs behind the pointers that agents' work made, which no LFS server has yet. */
async function lfsContent({ store }: Job, needs: string[], tips: string[]): Promise<string[]> {
  const filtered = await filteredBlobs(store);
  if (filtered.size === 0) return [];
  return (await commitsBetween(store, needs, tips))
    .flatMap(({ changes }) => changes.flatMap(({ blob }) => filtered.get(blob) ?? []))
    .flatMap(({ filter, content }) => (filter === "lfs" ? [content] : []));
}
