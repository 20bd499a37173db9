import { subtaskViews } from "../../../protocol/plan.ts";
import { planLines } from "../../../protocol/present/status.ts";
import { noteLine } from "../../../protocol/reports.ts";
import { shorten } from "../../../protocol/text.ts";
import { readPrompt } from "../../runtimes/builtin/context/prompts.ts";
import { notesOf } from "../../workspace/notes.ts";
import type { Job } from "../../workspace/task-handle.ts";

const COMMITS_SHOWN = 10;
const MAX_NOTE_LENGTH = 2000;

/** What an agent's role adds to its opening. Subtasks learn of each other only through this, never through chat. */
export async function briefingOf(job: Job): Promise<string[]> {
  const { task, root, engine, store } = job;
  if (!root.plan) return [];
  if (job.role === "initializer") return [readPrompt(engine.folders, "initializer").trim()];

  const subtasks = subtaskViews(engine.journal.state, root);
  const plan = `The plan:\n${planLines(subtasks.map((subtask) => ({ ...subtask, reason: null }))).join("\n")}`;
  if (task.parent === null)
    return [`Other agents have carried out a plan for this goal, and your clone has their work. ${plan}`];

  const needs = root.plan.entries.find((entry) => entry.task === task.id)?.needs ?? [];
  const room = Math.min(MAX_NOTE_LENGTH, task.binding.model.maxContextTokens / 4 / Math.max(1, needs.length));
  const handovers = subtasks
    .filter(({ id }) => needs.includes(id))
    .map(({ id, note }) => `Handover from ${id}:\n${shorten(note ?? "None.", room)}`);
  const agreed = (await notesOf(engine.scheduler.jobOf(root.id)))
    .filter(({ kind }) => kind !== "todo")
    .map(noteLine);
  const log = await store.run([
    "log",
    "--no-show-signature",
    `--max-count=${COMMITS_SHOWN}`,
    "--format=%s",
    task.base.commit,
  ]);
  return [
    readPrompt(engine.folders, "subtask").trim(),
    plan,
    ...(agreed.length > 0 ? [`Notes for every subtask:\n${agreed.join("\n")}`] : []),
    ...handovers,
    `The latest commits:\n${log}`,
    `Your subtask is ${task.subtask}: ${task.goal}`,
  ];
}
