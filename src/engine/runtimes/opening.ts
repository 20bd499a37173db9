// What a session opens with, whichever agent it is for: what the project and the task have to say.
import { agentNameOf } from "../../protocol/hosted.ts";
import { promptLimit } from "../../protocol/models.ts";
import { noteLine } from "../../protocol/present/reports.ts";
import type { RuntimeSession, Task } from "../../protocol/state.ts";
import { shorten } from "../../protocol/text.ts";
import { bindingAt, isUndone } from "../../protocol/turns.ts";
import type { Note } from "../../protocol/values.ts";
import type { MemorySnapshot } from "../../protocol/views.ts";
import { homeOf, personalPaths } from "../base/config/file.ts";
import { bytesOf, cutToFit, shortenToFit } from "../base/fit.ts";
import type { Folders } from "../base/folders.ts";
import { Persona } from "../services/agents.ts";
import { Git } from "../services/git/git.ts";
import { guidesAt, MAX_INSTRUCTIONS_LENGTH, personalDocument, withImports } from "../services/guides.ts";
import { MAX_MEMORY_LENGTH, sharedMemoryOf } from "../services/memory-file.ts";
import {
  type Block,
  blocksIn,
  BYTES_PER_TOKEN,
  IMAGE_TOKENS,
  tagged,
  tokensIn,
  tokensInText,
} from "../services/model/messages.ts";
import { fileList, systemPrompt } from "../services/prompts.ts";
import type { Services } from "../services/services.ts";
import type { Skill } from "../services/skills.ts";
import { describeReferences } from "../workspace/references.ts";
import { describeEnvironment } from "./environment.ts";
import { recentTurns } from "./recent-turns.ts";
import type { JournalReader, RuntimeContext } from "./runtime.ts";

/** A compaction that leaves the window fuller than this would only be followed by another. */
export const MAX_OPENING_SHARE = 0.85;

const MAX_GUIDE_LENGTH = 32_000;
const MAX_SKILL_LIST_BYTES = 16_000;
export const SKILLS_HEADING = "Skills. When one fits your work, load it with the `skill` tool first:";
/** Well under the 20 in one request, above which the service refuses any that is over 2,000 pixels a side. */
const MAX_IMAGES = 10;
/** For quoting the turns of the last session that the model has seen. */
const MAX_QUOTED_TOKENS = 12_000;
/** For tags and headings, and a message from the engine that comes before the first request. */
const SPARE_TOKENS = 300;

/** About what a maker's program sends as its own prompt and tools. */
const PROGRAM_TOKENS = 25_000;

const WORKED_BEFORE =
  "You have already worked on this task, in a context window that has ended. Your files are as you left them. Go on from where you were.";
const TAKEN_OVER =
  "You take this task over from another agent. The files are as it left them, and the notes and turns below are its own, though they are addressed to you. Its tools may not be yours. Go on from where it was.";

export interface OpeningServices extends Pick<Services, "folders" | "secrets" | "memory"> {
  readonly journal: JournalReader;
}

/** The two parts are the blobs of the session's first message. */
export interface Opening {
  projectPart: string;
  taskPart: string;
  cause: RuntimeSession["cause"];
}

/** What one runtime brings to an opening. */
interface OwnParts {
  projectPart: string;
  briefing: string[];
  /** The state of its shell, for an agent that goes on with earlier work. */
  shell?: string;
  /** What follows the instructions. */
  last?: Block[];
  /** The size of its system prompt and tools. */
  fixedTokens: number;
}

/**
 * A hosted agent has a system prompt of its maker's, so `system` is the start of `projectPart`, and is given only for the
 * agent version. `skills` are those that it has a tool to load. Record the session at once, or an instruction that
 * arrives meanwhile is lost.
 */
export async function hostedOpening(
  context: RuntimeContext,
  services: OpeningServices,
  skills: Skill[] = [],
): Promise<Opening & { system: string; memory: string }> {
  const { journal, folders, secrets } = services;
  const { agent } = context.task.binding;
  const persona = agent && Persona.parse(journal.blobs.get(agent.persona));
  const system = systemPrompt(
    folders,
    persona?.instructions ?? "",
    agent?.program?.terminal ? "terminal" : "hosted",
  );
  await saveChanges(context);
  const guidance = await projectGuidance(context, folders);
  if (skills.length > 0) guidance.push(skillList(context.task, skills));
  const projectPart = journal.blobs.put([
    ...tagged("pitwall", system.trim()),
    ...(guidance.length > 0 ? tagged("project", secrets.mask(guidance.join("\n\n"))) : []),
  ]);
  const own = { projectPart, briefing: await context.briefing(), fixedTokens: PROGRAM_TOKENS };
  const opening = openingOf(context, journal, await currentMemory(context, services), own);
  return { ...opening, system, memory: persona?.memory ?? "" };
}

/** Only for the list of changed files, which may be a little old if this fails. */
export async function saveChanges({ execution, workspace }: RuntimeContext): Promise<void> {
  if (execution.workspace !== "empty") await workspace.checkpoint().catch(() => undefined);
}

export async function currentMemory(
  context: RuntimeContext,
  { journal, memory }: OpeningServices,
): Promise<MemorySnapshot> {
  let snapshot = await memory.refresh(context.task, context.store);
  // An instruction that arrived meanwhile belongs in the opening too.
  while (journal.eventsOf(context.task.id, { after: snapshot.seq, limit: 1 }).length > 0) {
    snapshot = await memory.refresh(context.task, context.store);
  }
  return snapshot;
}

export function openingOf(
  context: RuntimeContext,
  journal: JournalReader,
  memory: MemorySnapshot,
  own: OwnParts,
): Opening {
  const { session: previous, task } = context;
  const before = taskPart(context, journal, memory, own);
  // Every instruction word for word, the latest last.
  const after = [...memory.instructions.flatMap((text) => tagged("instruction", text)), ...(own.last ?? [])];
  const rest = [...blocksIn(journal.blobs, own.projectPart), ...before, ...after];
  const cause = previous?.turns === 0 ? previous.cause : (previous?.closingCause ?? "start");
  const turns =
    previous && hasTurns(task, journal)
      ? quotedTurns(context, journal, own.fixedTokens + tokensIn(rest), cause === "rejected")
      : [];
  return {
    cause,
    projectPart: own.projectPart,
    taskPart: journal.blobs.put([...before, ...turns, ...after]),
  };
}

/** The person's instructions, the shared memory, and the repository's guides, which a hosted program is set not to read. */
export async function projectGuidance(context: RuntimeContext, folders: Folders): Promise<string[]> {
  const { store, task, root, project } = context;
  const room = bytesFor(task, 1 / 5);
  // What has been written down since an eval's commit may hold its answer.
  if (root.eval) return guidesAt(store, root.base.commit, MAX_GUIDE_LENGTH, room);
  const remembered = (["agent", "project"] as const).flatMap((scope) => {
    const text = sharedMemoryOf(scope, folders, project.root).forPrompt();
    const heading =
      scope === "agent" ? "What holds in all of this developer's projects" : "What this project remembers";
    return text ? [`${heading}:\n\n${shortenToFit(shorten(text, MAX_MEMORY_LENGTH), room / 2)}`] : [];
  });
  return [
    ...(await personalInstructions(context, folders, room)),
    ...remembered,
    // The subtasks of an imported plan start from a teammate's commits.
    ...(await guidesAt(store, root.base.commit, MAX_GUIDE_LENGTH, room)),
  ];
}

/** The files that the person's config names, with their imports, in about `room` bytes. */
async function personalInstructions(
  { project, root }: RuntimeContext,
  folders: Folders,
  room: number,
): Promise<string[]> {
  const repo = new Git(project.root);
  const home = homeOf(root.binding.sandbox.hostEnv);
  const texts: string[] = [];
  for (const file of personalPaths(folders.config, repo.folder, home).instructions) {
    const document = await personalDocument(file, { home, repo });
    if (document?.text) texts.push((await withImports(document)).text);
  }
  const text = shortenToFit(shorten(texts.join("\n\n"), MAX_INSTRUCTIONS_LENGTH), room);
  return text ? [`This developer's own instructions:\n\n${text}`] : [];
}

/** Skills past the size limit are listed by name alone. */
export function skillList(task: Task, skills: Skill[]): string {
  let room = Math.min(MAX_SKILL_LIST_BYTES, bytesFor(task, 1 / 10));
  const lines = skills.map(
    ({ name, description }) => `- ${name}: ${(room -= bytesOf(description)) >= 0 ? description : "…"}`,
  );
  return [SKILLS_HEADING, ...lines].join("\n");
}

/** A share of the window, in bytes. */
function bytesFor(task: Task, share: number): number {
  return Math.floor(promptLimit(task.binding.model) * share * BYTES_PER_TOKEN);
}

/** Unlike what the task has spent, this counts a fork's inherited turns, and none that are undone. */
export function hasTurns(task: Task, journal: JournalReader): boolean {
  return journal.eventsOfType(task.id, "model.replied").some((event) => !isUndone(task, event));
}

/** Whether the last turn was taken by another agent than the task's present one. */
function isTakenOver(task: Task, journal: JournalReader): boolean {
  const replied = journal.eventsOfType(task.id, "model.replied").findLast((event) => !isUndone(task, event));
  const bindings = [
    ...journal.eventsOfType(task.id, "task.created"),
    ...journal.eventsOfType(task.id, "task.bound"),
  ];
  const then = bindingAt(bindings, replied?.seq ?? 0) ?? task.binding;
  return agentNameOf(then) !== agentNameOf(task.binding);
}

/** The goal, and what earlier sessions left behind. */
function taskPart(
  context: RuntimeContext,
  journal: JournalReader,
  memory: MemorySnapshot,
  { briefing, shell }: OwnParts,
): Block[] {
  const { task, root, role } = context;
  const notes = notesFor(memory.notes, promptLimit(task.binding.model, role) / 10);
  const progress = hasTurns(task, journal)
    ? [
        isTakenOver(task, journal) ? TAKEN_OVER : WORKED_BEFORE,
        ...progressSoFar(memory, bytesFor(task, 1 / 30)),
        ...(shell === undefined ? [] : [shell]),
      ]
    : [];
  return [
    ...tagged("goal", root.goal),
    ...latestImages(context, journal),
    ...tagged(
      "pitwall",
      [...briefing, ...describeReferences(root), ...describeEnvironment(context), ...progress, ...notes].join(
        "\n\n",
      ),
    ),
  ];
}

/** In what is left beside the `used` tokens of the rest of the opening, and the messages that are sent with it. */
function quotedTurns(
  { task, role }: RuntimeContext,
  journal: JournalReader,
  used: number,
  wasRefused: boolean,
): Block[] {
  const limit = promptLimit(task.binding.model, role);
  const queued = task.messages.flatMap(({ kind, body }) =>
    kind === "note" ? blocksIn(journal.blobs, body) : [],
  );
  const left = limit * MAX_OPENING_SHARE - used - tokensIn(queued) - SPARE_TOKENS;
  return recentTurns(journal, task.id, left, Math.min(MAX_QUOTED_TOKENS, limit / 8), wasRefused);
}

/** Each of its texts is cut to `room` bytes. */
function progressSoFar(
  { changedFiles, lastCheck, lastWords, summary }: MemorySnapshot,
  room: number,
): string[] {
  const cut = (text: string): string => cutToFit(text, room, "recall finds the rest");
  return [
    changedFiles.length > 0 && `Changed so far:\n${cut(fileList(changedFiles))}`,
    lastCheck &&
      (lastCheck.passed ? "The last check passed." : `The last check failed:\n${cut(lastCheck.output)}`),
    summary && `Your latest summary, which your notes and the instructions outrank:\n${summary}`,
    lastWords && `The last thing that you said:\n${cut(lastWords)}`,
  ].filter((part) => typeof part === "string" && part !== "") as string[];
}

/** Open TODOs and decisions always fit. Of the other notes, the newest do. */
function notesFor(notes: Note[], tokens: number): string[] {
  if (notes.length === 0) return [];
  const isOpen = ({ kind, done }: Note): boolean => kind === "todo" && !done;
  const fitting = notes
    .toReversed()
    .filter(
      (note) => isOpen(note) || note.kind === "decision" || (tokens -= tokensInText(note.text) + 6) >= 0,
    )
    .reverse();
  const lines = fitting.map((note) => `${note.id} ${noteLine(note)}`);
  const left = notes.length - fitting.length;
  const next = notes.find(isOpen);
  return [
    `Your notes${left > 0 ? ` (recall finds ${left} older ones)` : ""}:\n${lines.join("\n")}`,
    ...(next ? [`Your next step: ${next.text}`] : []),
  ];
}

/** The person's latest images, in an eighth of the window, and any that are yet to be seen. */
function latestImages({ task, root }: RuntimeContext, journal: JournalReader): Block[] {
  const attached = [...new Set([root.id, task.id])]
    .flatMap((id) => journal.eventsOfType(id, "image.attached"))
    .sort((a, b) => b.seq - a.seq);
  const fitting = Math.floor(promptLimit(task.binding.model) / 8 / IMAGE_TOKENS);
  const unseen = task.messages.filter(({ kind }) => kind === "image").length;
  return [...new Set(attached.map(({ body }) => body))]
    .slice(0, Math.max(unseen, Math.min(fitting, MAX_IMAGES)))
    .reverse()
    .flatMap((body) => blocksIn(journal.blobs, body));
}
