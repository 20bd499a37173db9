// How a session starts: its agent version, and a first message with what the project and the task have to say.
import { randomUUID } from "node:crypto";
import type { JournalEvent } from "../../../protocol/events.ts";
import { promptLimit } from "../../../protocol/models.ts";
import { noteLine } from "../../../protocol/present/reports.ts";
import { DEFAULT_PROVIDER } from "../../../protocol/providers.ts";
import type { RuntimeSession, Task } from "../../../protocol/state.ts";
import { shorten } from "../../../protocol/text.ts";
import type { Note } from "../../../protocol/values.ts";
import type { MemorySnapshot } from "../../../protocol/views.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { homeOf, personalPaths } from "../../base/config/file.ts";
import type { Folders } from "../../base/folders.ts";
import { Persona } from "../../services/agents.ts";
import { Git } from "../../services/git/git.ts";
import { guidesAt, MAX_INSTRUCTIONS_LENGTH, personalDocument, withImports } from "../../services/guides.ts";
import { withoutRewound } from "../../services/journal/journal.ts";
import { MAX_MEMORY_LENGTH, sharedMemoryOf } from "../../services/memory-file.ts";
import {
  type Block,
  blocksIn,
  IMAGE_TOKENS,
  readable,
  tagged,
  textOf,
  tokensInText,
} from "../../services/model/messages.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { AgentVersion, cutMiddle, fileList, systemPrompt } from "../../services/prompts.ts";
import { type Skill, skillsOf } from "../../services/skills.ts";
import { describeReferences } from "../../workspace/references.ts";
import { describeEnvironment } from "../environment.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import { leaveFallbackAfter } from "./fallback.ts";
import type { AgentState } from "./state.ts";
import { pendingContent } from "./window.ts";

const MAX_GUIDE_LENGTH = 32_000;
const MAX_SKILL_LIST_LENGTH = 16_000;
const SKILLS_HEADING = "Skills. When one fits your work, load it with the `skill` tool first:";
/** Well under the 20 in one request, above which the service refuses any that is over 2,000 pixels a side. */
const MAX_IMAGES = 10;
/** For quoting the last session's turns. */
const MAX_QUOTED_TOKENS = 12_000;
const MAX_QUOTED_EVENTS = 400;
const MAX_QUOTE_LENGTH = 800;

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
  let snapshot = await memory.refresh(context.task, context.store);
  // An instruction that arrived meanwhile belongs in the opening too.
  while (journal.eventsOf(context.task.id, { after: snapshot.seq, limit: 1 }).length > 0) {
    snapshot = await memory.refresh(context.task, context.store);
  }

  const version = newVersion(agent, serverTools, skills);
  context.record({
    type: "session.started",
    ...context.ids,
    session: randomUUID(),
    cause: previous?.turns === 0 ? previous.cause : (previous?.closingCause ?? "start"),
    model: version.model,
    agentVersion: journal.blobs.put(version),
    projectPart: project,
    taskPart: journal.blobs.put([...taskPart(agent, snapshot, briefing, previous !== undefined), ...matches]),
  });
}

/** The list of skills in the opening is frozen, so a message names those that it lacks. */
export async function announceNewSkills(agent: AgentState, session: RuntimeSession): Promise<void> {
  const { context, services, transcript } = agent;
  agent.hasCheckedSkills = true;
  // The task's first session has only just been given the list.
  if (context.root.spent.turns === 0) return;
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
  const room = Math.min(MAX_GUIDE_LENGTH, promptLimit(task.binding.model) / 2);
  const remembered = (["agent", "project"] as const).flatMap((scope) => {
    const text = sharedMemoryOf(scope, folders, project.root).forPrompt();
    const heading =
      scope === "agent" ? "What holds in all of this developer's projects" : "What this project remembers";
    return text ? [`${heading}:\n\n${shorten(text, Math.min(MAX_MEMORY_LENGTH, room / 2))}`] : [];
  });
  const parts = [
    ...(await personalInstructions(context, folders, room)),
    ...remembered,
    // The subtasks of an imported plan start from a teammate's commits.
    ...(await guidesAt(store, root.base.commit, room)),
    ...(skills.length > 0 ? [skillList(task, skills)] : []),
    ...(await hints.mapPart()),
  ];
  return parts.length > 0 ? tagged("project", secrets.mask(parts.join("\n\n"))) : [];
}

/** The files that the person's config names, with their imports, in about `room` characters. */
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
  const text = shorten(texts.join("\n\n"), Math.min(room, MAX_INSTRUCTIONS_LENGTH));
  return text ? [`This developer's own instructions:\n\n${text}`] : [];
}

/** Skills past the size limit are listed by name alone. */
function skillList(task: Task, skills: Skill[]): string {
  let room = Math.min(MAX_SKILL_LIST_LENGTH, promptLimit(task.binding.model) / 4);
  const lines = skills.map(
    ({ name, description }) => `- ${name}: ${(room -= description.length) >= 0 ? description : "…"}`,
  );
  return [SKILLS_HEADING, ...lines].join("\n");
}

/** The goal, what earlier sessions left behind, and every instruction word for word, the latest last. */
function taskPart(
  { context, services: { journal }, promptLimit: limit }: AgentState,
  memory: MemorySnapshot,
  briefing: string[],
  quoteTurns: boolean,
): Block[] {
  const { task, root } = context;
  const notes = notesFor(memory.notes, limit / 10);
  const continued = task.spent.turns > 0;
  const progress = continued ? progressSoFar(memory, limit / 20) : [];
  const earlier =
    continued && quoteTurns ? recentTurns(journal, task.id, Math.min(MAX_QUOTED_TOKENS, limit / 8)) : "";
  return [
    ...tagged("goal", root.goal),
    ...latestImages(context, journal),
    ...tagged(
      "pitwall",
      [...briefing, ...describeReferences(root), ...describeEnvironment(context), ...progress, ...notes].join(
        "\n\n",
      ),
    ),
    ...(earlier ? tagged("earlier", earlier) : []),
    ...memory.instructions.flatMap((instruction) => tagged("instruction", instruction)),
  ];
}

function progressSoFar(
  { changedFiles, lastCheck, lastWords, summary }: MemorySnapshot,
  length: number,
): string[] {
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
  if (notes.length === 0) return [];
  const isOpen = ({ kind, done }: Note): boolean => kind === "todo" && !done;
  const fitting = notes
    .toReversed()
    .filter((note) => isOpen(note) || note.kind === "decision" || (room -= tokensInText(note.text) + 6) >= 0)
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

/** The last turns as text, in at most `room` tokens. Bulky output is cut to a pointer for `recall`. */
function recentTurns(journal: JournalReader, task: string, room: number): string {
  const events = withoutRewound(journal.eventsOf(task, { limit: MAX_QUOTED_EVENTS }));
  const lastReply = events.findLastIndex(({ type }) => type === "model.replied");
  // The model has not yet seen the last results, so they get more room than those that it has read.
  const unseen = events.slice(lastReply + 1).filter(({ type }) => type === "tool.finished").length;
  const unseenLength = Math.floor(room / Math.max(1, unseen));

  const quoted: string[] = [];
  for (const [index, event] of [...events.entries()].reverse()) {
    const text = quote(journal, event, index > lastReply ? unseenLength : MAX_QUOTE_LENGTH);
    if (text === null) continue;
    room -= tokensInText(JSON.stringify(text));
    if (room < 0) break;
    quoted.unshift(text);
  }
  return quoted.join("\n");
}

function quote({ blobs }: JournalReader, event: JournalEvent, length: number): string | null {
  const cut = (text: string): string =>
    cutMiddle(text.trimEnd(), length, `recall event ${event.seq} for all of it`);
  if (event.type === "model.replied") return event.text ? `You said: ${cut(event.text)}` : null;
  if (event.type === "tool.started") return `You called ${event.name}: ${event.summary}`;
  return event.type === "tool.finished" ? `Result: ${cut(readable(blobs, event.body))}` : null;
}
