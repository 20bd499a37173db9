import path from "node:path";
import type { Params } from "../../../protocol/commands.ts";
import { Failure } from "../../../protocol/failure.ts";
import { narrate } from "../../../protocol/present/narration.ts";
import { childrenOf } from "../../../protocol/plan.ts";
import { type ExportReport, taskFileName } from "../../../protocol/commands/work.ts";
import type { State, Task } from "../../../protocol/state.ts";
import { isActive } from "../../../protocol/state.ts";
import { plural } from "../../../protocol/text.ts";
import { logEntryOf } from "../../services/model/messages.ts";
import { takeBranchCommits } from "../../tasks/incoming/edits.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import { learnSecrets } from "../../tasks/outgoing.ts";
import { packWork } from "./pack.ts";
import { type SharedTask, writeTaskFile } from "./task-file.ts";

type SharedNote = SharedTask["memory"]["notes"][number];

/** Writes the task as it stands to one file. The task itself is left as it is. */
export async function exportTask(
  job: Job,
  params: Params<"task.export">,
  caller: Caller,
): Promise<ExportReport> {
  const { secrets, journal } = job;
  const { alias, branch, parent } = job.task;
  if (parent !== null)
    throw new Failure("usage", `${alias} is a subtask. Export ${job.root.alias}, which holds the plan.`);
  await takeBranchCommits(job);
  // A secret may have become known since it was written down.
  await learnSecrets(job);

  // The plan and the branch are read in one instant, so that no merge falls between them.
  const { id, goal, mode, check, findings, state } = job.task;
  const plan = planOf(job);
  const { work, commits, unpushed } = await packWork(job, params.keepSecrets ?? false);
  const words = secrets.maskAll({
    ...{ goal, check, findings, plan },
    memory: await memoryOf(job),
    transcript: params.transcripts ? transcriptOf(job) : null,
  });
  const from = {
    person: caller.actor.person,
    name: (await job.repo.ask(["config", "user.name"])) || caller.actor.name,
  };
  const file = path.resolve(caller.cwd, params.file ?? taskFileName(branch));
  const bytes = await writeTaskFile(file, { id, from, mode, ...words, work }, params.overwrite ?? false);

  const underWay = childrenOf(journal.state, job.task).filter((child) => child.state !== "done");
  const notices = [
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
  const { instructions, notes, summary, lastWords, lastCheck } = await memory.refresh(task, store);
  const all = [...notes, ...openQuestions(journal.state, task)];
  for (const child of childrenOf(journal.state, task)) {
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
    lastWords,
    lastCheck,
    notes: all.map(({ kind, text, source, done }) => ({ kind, text, source, done })),
  };
}

/** It arrives as a note of the plan's task, whose to-dos no subtask is shown. */
function ofSubtask({ subtask }: Task, note: SharedNote): SharedNote {
  return note.kind === "todo"
    ? {
        ...note,
        kind: "fact",
        done: false,
        text: `(${subtask}) ${note.done ? "Done" : "To do"}: ${note.text}`,
      }
    : { ...note, text: `(${subtask}) ${note.text}` };
}

/** No approval travels, yet an unanswered question may be why the task is handed over. */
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

/** As `pitwall log` tells it: without the model's thinking, and without images. */
function transcriptOf({ task, journal }: Job): SharedTask["transcript"] {
  return journal.eventsOf(task.id, { after: 0, family: true }).flatMap((event) => {
    const told = narrate(logEntryOf(journal.blobs, event));
    const subtask = "task" in event ? journal.state.tasks[event.task]?.subtask : null;
    return told ? [{ voice: subtask ? `${subtask} ${told.voice}` : told.voice, text: told.text }] : [];
  });
}
