// How a session starts: its agent version, and a first message with what the project and the task have to say.
import { randomUUID } from "node:crypto";
import { promptLimit } from "../../../protocol/models.ts";
import { noteLine } from "../../../protocol/present/reports.ts";
import { DEFAULT_PROVIDER } from "../../../protocol/providers.ts";
import type { RuntimeSession, Task } from "../../../protocol/state.ts";
import { shorten } from "../../../protocol/text.ts";
import { isUndone } from "../../../protocol/turns.ts";
import type { Note } from "../../../protocol/values.ts";
import type { MemorySnapshot } from "../../../protocol/views.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { homeOf, personalPaths } from "../../base/config/file.ts";
import { bytesOf, cutToFit, shortenToFit } from "../../base/fit.ts";
import type { Folders } from "../../base/folders.ts";
import { Persona } from "../../services/agents.ts";
import { Git } from "../../services/git/git.ts";
import { guidesAt, MAX_INSTRUCTIONS_LENGTH, personalDocument, withImports } from "../../services/guides.ts";
import { MAX_MEMORY_LENGTH, sharedMemoryOf } from "../../services/memory-file.ts";
import {
  type Block,
  blocksIn,
  BYTES_PER_TOKEN,
  IMAGE_TOKENS,
  tagged,
  textOf,
  tokensIn,
  tokensInText,
} from "../../services/model/messages.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { AgentVersion, fileList, systemPrompt } from "../../services/prompts.ts";
import { type Skill, skillsOf } from "../../services/skills.ts";
import { describeReferences } from "../../workspace/references.ts";
import { describeEnvironment } from "../environment.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import { leaveFallbackAfter } from "./fallback.ts";
import { recentTurns } from "./recent-turns.ts";
import type { AgentState } from "./state.ts";
import { describeShell } from "./tools/shell-output.ts";
import { fixedTokens, MAX_OPENING_SHARE, pendingContent } from "./window.ts";

const MAX_GUIDE_LENGTH = 32_000;
const MAX_SKILL_LIST_BYTES = 16_000;
const SKILLS_HEADING = "Skills. When one fits your work, load it with the `skill` tool first:";
/** Well under the 20 in one request, above which the service refuses any that is over 2,000 pixels a side. */
const MAX_IMAGES = 10;
/** For quoting the turns of the last session that the model has seen. */
const MAX_QUOTED_TOKENS = 12_000;
/** For tags and headings, and a message from the engine that comes before the first request. */
const SPARE_TOKENS = 300;

/** Opens a session from the task's memory snapshot. The one before it is never edited, only left behind. */
export async function startSession(
  agent: AgentState,
  sandbox: Sandbox | Promise<Sandbox>,
  signal: AbortSignal,
): Promise<void> {
  const { context } = agent;
  const { journal, memory, folders } = agent.services;
  const previous = context.session;
  leaveFallbackAfter(agent, previous);
  const serverTools = await agent.mcp.definitions(sandbox, signal);
  // Only for the list of changed files, which may be a little old if this fails.
  if (context.execution.workspace !== "empty") await context.workspace.checkpoint().catch(() => undefined);
  const skills = await skillsOf(context.root, context.store, folders);
  const project = context.root.projectPart ?? journal.blobs.put(await projectPart(agent, skills));
  const briefing = await context.briefing();
  const matches = await agent.hints.matchesPart();
  // A first window does not wait for the sandbox.
  const hasWorked = hasTurns(context.task, journal);
  const shell = hasWorked ? await shellPart(agent, await sandbox) : "";
  let snapshot = await memory.refresh(context.task, context.store);
  // An instruction that arrived meanwhile belongs in the opening too.
  while (journal.eventsOf(context.task.id, { after: snapshot.seq, limit: 1 }).length > 0) {
    snapshot = await memory.refresh(context.task, context.store);
  }

  const version = newVersion(agent, serverTools, skills);
  const before = taskPart(agent, snapshot, briefing, shell);
  // Every instruction word for word, the latest last.
  const after = [...snapshot.instructions.flatMap((text) => tagged("instruction", text)), ...matches];
  const rest = [...blocksIn(journal.blobs, project), ...before, ...after];
  const cause = previous?.turns === 0 ? previous.cause : (previous?.closingCause ?? "start");
  const turns =
    previous && hasWorked
      ? quotedTurns(agent, fixedTokens({ version }) + tokensIn(rest), cause === "rejected")
      : [];
  context.record({
    type: "session.started",
    ...context.ids,
    session: randomUUID(),
    cause,
    model: version.model,
    agentVersion: journal.blobs.put(version),
    projectPart: project,
    taskPart: journal.blobs.put([...before, ...turns, ...after]),
  });
}

/** The list of skills in the opening is frozen, so a message names those that it lacks. */
export async function announceNewSkills(agent: AgentState, session: RuntimeSession): Promise<void> {
  const { context, services, transcript } = agent;
  agent.hasCheckedSkills = true;
  // The task's first session has only just been given the list.
  if (context.root.spent.turns === 0 && session.turns === 0) return;
  const told = [
    ...transcript.messages.flatMap(({ role, content }) => (role === "user" ? content : [])),
    ...pendingContent(agent, session),
  ];
  const lists = told.flatMap((block) =>
    block.type === "text" ? textOf([block]).split(SKILLS_HEADING).slice(1) : [],
  );
  const fresh = (await skillsOf(context.root, context.store, services.folders)).filter(
    ({ name }) => !lists.some((list) => list.includes(`\n- ${name}:`)),
  );
  if (fresh.length > 0) context.record(context.message(skillList(context.task, fresh)));
}

function newVersion(agent: AgentState, serverTools: ToolDefinition[], skills: Skill[]): AgentVersion {
  const { context, services, model, capabilities, toolbox } = agent;
  const { agent: named } = context.task.binding;
  const persona = named && Persona.parse(services.journal.blobs.get(named.persona));
  // Parsing fixes the order of the keys, on which the hash depends.
  return AgentVersion.parse({
    provider: model.provider === DEFAULT_PROVIDER ? undefined : model.provider,
    model: model.name,
    effort: model.effort,
    system: systemPrompt(services.folders, persona?.instructions ?? ""),
    tools: [...toolbox.definitions, ...serverTools, ...capabilities.tools],
    thinking: capabilities.thinking,
    providerOptions: capabilities.providerOptions,
    memory: persona?.memory,
    skills,
  });
}

/** What a project's tasks share. It comes from the repository, so it is user content, and it is frozen when the task starts. */
async function projectPart({ context, services, hints }: AgentState, skills: Skill[]): Promise<Block[]> {
  const { store, task, root, project } = context;
  const { folders, secrets } = services;
  const room = bytesFor(task, 1 / 5);
  const remembered = (["agent", "project"] as const).flatMap((scope) => {
    const text = sharedMemoryOf(scope, folders, project.root).forPrompt();
    const heading =
      scope === "agent" ? "What holds in all of this developer's projects" : "What this project remembers";
    return text ? [`${heading}:\n\n${shortenToFit(shorten(text, MAX_MEMORY_LENGTH), room / 2)}`] : [];
  });
  const parts = [
    ...(await personalInstructions(context, folders, room)),
    ...remembered,
    // The subtasks of an imported plan start from a teammate's commits.
    ...(await guidesAt(store, root.base.commit, MAX_GUIDE_LENGTH, room)),
    ...(skills.length > 0 ? [skillList(task, skills)] : []),
    ...(await hints.mapPart()),
  ];
  return parts.length > 0 ? tagged("project", secrets.mask(parts.join("\n\n"))) : [];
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
function skillList(task: Task, skills: Skill[]): string {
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
function hasTurns(task: Task, journal: JournalReader): boolean {
  return journal.eventsOfType(task.id, "model.replied").some((event) => !isUndone(task, event));
}

/** The goal, and what earlier sessions left behind. */
function taskPart(
  { context, services: { journal }, promptLimit: limit }: AgentState,
  memory: MemorySnapshot,
  briefing: string[],
  shell: string,
): Block[] {
  const { task, root } = context;
  const notes = notesFor(memory.notes, limit / 10);
  const progress = hasTurns(task, journal) ? [...progressSoFar(memory, bytesFor(task, 1 / 30)), shell] : [];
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

async function shellPart({ services: { secrets } }: AgentState, { shell }: Sandbox): Promise<string> {
  const state = await shell.state();
  // A job's arguments hold the values of variables. Masked before they are cut, or half a secret would get through.
  const jobs = state.jobs.map((job) => ({ ...job, command: secrets.mask(job.command) }));
  return secrets.mask(describeShell({ ...state, jobs }));
}

/** In what is left beside the `used` tokens of the rest of the opening, and the messages that are sent with it. */
function quotedTurns(
  { context: { task }, services: { journal }, promptLimit: limit }: AgentState,
  used: number,
  wasRefused: boolean,
): Block[] {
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
    "You have already worked on this task, in a context window that has ended. Your files are as you left them. Go on from where you were.",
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
