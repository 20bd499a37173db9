// How a session of the built-in loop starts: its agent version, and what it adds to the opening.
import { randomUUID } from "node:crypto";
import { frozenProjectPart } from "../../../protocol/attempts.ts";
import { DEFAULT_PROVIDER } from "../../../protocol/providers.ts";
import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { Persona } from "../../services/agents.ts";
import { type Block, tagged, textOf } from "../../services/model/messages.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { AgentVersion, systemPrompt } from "../../services/prompts.ts";
import { type Skill, skillsOf } from "../../services/skills.ts";
import {
  currentMemory,
  hasTurns,
  openingOf,
  projectGuidance,
  saveChanges,
  skillList,
  SKILLS_HEADING,
} from "../opening.ts";
import { leaveFallbackAfter } from "./fallback.ts";
import type { AgentState } from "./state.ts";
import { describeShell } from "./tools/shell-output.ts";
import { fixedTokens } from "./transcript.ts";
import { pendingContent } from "./window.ts";

/** Opens a session from the task's memory snapshot. The one before it is never edited, only left behind. */
export async function startSession(
  agent: AgentState,
  sandbox: Sandbox | Promise<Sandbox>,
  signal: AbortSignal,
): Promise<void> {
  const { context, services } = agent;
  const { journal, folders } = services;
  leaveFallbackAfter(agent, context.session);
  const serverTools = await agent.mcp.definitions(sandbox, signal);
  await saveChanges(context);
  const skills = await skillsOf(context.root, context.store, folders);
  const frozen = (): string | null => frozenProjectPart(journal.state, context.task);
  const fresh = frozen() ?? journal.blobs.put(await sharedPart(agent, skills));
  const briefing = await context.briefing();
  const matches = await agent.hints.matchesPart();
  // A first window does not wait for the sandbox.
  const shell = hasTurns(context.task, journal) ? await shellPart(agent, await sandbox) : "";
  const memory = await currentMemory(context, services);

  const version = newVersion(agent, serverTools, skills);
  // An attempt that started beside this one may have been first.
  const own = {
    projectPart: frozen() ?? fresh,
    briefing,
    shell,
    last: matches,
    fixedTokens: fixedTokens(version),
  };
  context.record({
    type: "session.started",
    ...context.ids,
    session: randomUUID(),
    model: version.model,
    agentVersion: journal.blobs.put(version),
    ...openingOf(context, journal, memory, own),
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
async function sharedPart({ context, services, hints }: AgentState, skills: Skill[]): Promise<Block[]> {
  const parts = [
    ...(await projectGuidance(context, services.folders)),
    ...(skills.length > 0 ? [skillList(context.task, skills)] : []),
    ...(await hints.mapPart()),
  ];
  return parts.length > 0 ? tagged("project", services.secrets.mask(parts.join("\n\n"))) : [];
}

async function shellPart({ services: { secrets } }: AgentState, { shell }: Sandbox): Promise<string> {
  const state = await shell.state();
  // A job's arguments hold the values of variables. Masked before they are cut, or half a secret would get through.
  const jobs = state.jobs.map((job) => ({ ...job, command: secrets.mask(job.command) }));
  return secrets.mask(describeShell({ ...state, jobs }));
}
