import { randomUUID } from "node:crypto";
import type { NewEvent } from "../../../protocol/events.ts";
import { headline } from "../../../protocol/text.ts";
import type { Blobs } from "../../services/journal/blobs.ts";
import { tagged } from "../../services/model/messages.ts";
import { TITLE_LENGTH } from "../../tasks/job.ts";
import type { SharedTask } from "./task-file.ts";

// What a task file holds, as the events of a new task.

export type Created = Extract<NewEvent, { type: "task.created" }>;

export function memoryEvents({ task, alias }: Created, shared: SharedTask, blobs: Blobs): NewEvent[] {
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

function handoverOf({
  from,
  memory: { summary, lastWords, lastCheck },
  plan,
  transcript,
}: SharedTask): string {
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
export function planEvents(root: Created, { plan }: SharedTask, head: string): NewEvent[] {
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
