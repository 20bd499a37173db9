import { isRoot } from "../../../../protocol/kinds.ts";
import { noteLine } from "../../../../protocol/present/reports.ts";
import { shorten } from "../../../../protocol/text.ts";
import type { Note } from "../../../../protocol/values.ts";
import type { MemorySnapshot } from "../../../../protocol/views.ts";
import { guidesAt } from "../../../services/guides.ts";
import { MAX_MEMORY_LENGTH, sharedMemoryOf } from "../../../services/memory-file.ts";
import { type Block, tagged } from "../../../services/model/messages.ts";
import { tokensInText } from "../../../services/model/tokens.ts";
import { cutMiddle, fileList } from "../../../services/prompts.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import type { Skill } from "../skills/find.ts";
import { skillsPart } from "../skills/listing.ts";
import { latestImages } from "./attached-images.ts";
import { mapPart } from "./index-parts.ts";
import { personalInstructions } from "./personal-instructions.ts";
import { recentTurns } from "./recent-turns.ts";

const MAX_GUIDE_LENGTH = 32_000;
const MAX_WINDOW_TOKENS = 12_000;

/** What a project's tasks share. It comes from the repository, so it is user content, and it is frozen when the task starts. */
export async function projectPart(job: TaskHandle, skills: Skill[]): Promise<Block[]> {
  const { store, task, project, folders, secrets } = job;
  const room = Math.min(MAX_GUIDE_LENGTH, task.binding.model.maxContextTokens / 2);
  const remembered = (["agent", "project"] as const).flatMap((scope) => {
    const text = sharedMemoryOf(scope, folders, project.root).forPrompt();
    const heading =
      scope === "agent" ? "What holds in all of this developer's projects" : "What this project remembers";
    return text ? [`${heading}:\n\n${shorten(text, Math.min(MAX_MEMORY_LENGTH, room / 2))}`] : [];
  });
  const parts = [
    ...(await personalInstructions(job, room)),
    ...remembered,
    // The subtasks of an imported plan start from a teammate's commits.
    ...(await guidesAt(store, job.root.base.commit, room)),
    ...skillsPart(job, skills),
    ...(await mapPart(job)),
  ];
  return parts.length > 0 ? tagged("project", secrets.mask(parts.join("\n\n"))) : [];
}

/** The goal, what earlier windows left behind, and every instruction word for word, the latest last. */
export function taskPart(
  job: TaskHandle,
  memory: MemorySnapshot,
  briefing: string[],
  quoteTurns: boolean,
): Block[] {
  const { task, root, journal } = job;
  const { maxContextTokens } = task.binding.model;
  const check =
    task.check === null
      ? "This task has no check."
      : `${isRoot(task) ? "The task's" : "Your subtask's"} check is:\n${task.check}`;
  const notes = notesFor(memory.notes, maxContextTokens / 10);
  const continued = task.spent.turns > 0;
  const earlier =
    continued && quoteTurns
      ? recentTurns(journal, task.id, Math.min(MAX_WINDOW_TOKENS, maxContextTokens / 8))
      : "";
  return [
    ...tagged("goal", root.goal),
    ...latestImages(job),
    ...tagged(
      "pitwall",
      [...briefing, check, ...(continued ? standing(memory, maxContextTokens / 20) : []), ...notes].join(
        "\n\n",
      ),
    ),
    ...(earlier ? tagged("earlier", earlier) : []),
    ...memory.instructions.flatMap((instruction) => tagged("instruction", instruction)),
  ];
}

function standing({ changedFiles, lastCheck, lastWords, summary }: MemorySnapshot, length: number): string[] {
  const cut = (text: string): string => cutMiddle(text, length, "recall finds the rest");
  return [
    "You have already worked on this task, in a context window that has ended. Your files are as you left them. Go on from where you were.",
    changedFiles.length > 0 && `Changed so far:\n${cut(fileList(changedFiles))}`,
    lastCheck &&
      (lastCheck.passed ? "The last check passed." : `The last check failed:\n${cut(lastCheck.output)}`),
    summary && `Your latest summary, which your notes and the instructions outrank:\n${summary}`,
    lastWords && `The last thing that you said:\n${cut(lastWords)}`,
  ].filter((part) => typeof part === "string" && part !== "") as string[];
}

/** Open TODOs and decisions always fit. Of the other notes, the newest do. */
function notesFor(notes: Note[], room: number): string[] {
  const isOpen = ({ kind, done }: Note): boolean => kind === "todo" && !done;
  const fitting = notes
    .toReversed()
    .filter((note) => isOpen(note) || note.kind === "decision" || (room -= tokensInText(note.text) + 6) >= 0)
    .reverse();
  if (notes.length === 0) return [];
  const lines = fitting.map((note) => `${note.id} ${noteLine(note)}`);
  const left = notes.length - fitting.length;
  const next = notes.find(isOpen);
  return [
    `Your notes${left > 0 ? ` (recall finds ${left} older ones)` : ""}:\n${lines.join("\n")}`,
    ...(next ? [`Your next step: ${next.text}`] : []),
  ];
}
