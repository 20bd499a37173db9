// Named agents: Markdown files with instructions, and a provider, model, effort and program of their own.
import { existsSync, lstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { parse as parseYaml } from "yaml";
import { z } from "zod";
import { DEFAULT_AGENT } from "../../protocol/commands/agents.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import {
  isShippedAgent,
  type Program,
  PROGRAM_TITLES,
  PROGRAMS,
  SHIPPED_AGENTS,
} from "../../protocol/hosted.ts";
import { PROVIDERS } from "../../protocol/providers.ts";
import { headline } from "../../protocol/text.ts";
import { type Binding, Effort, Provider } from "../../protocol/values.ts";
import { decodeText } from "../base/encoding.ts";
import type { Folders } from "../base/folders.ts";
import { sharedMemoryOf } from "./memory-file.ts";
import type { Services } from "./services.ts";

const MAX_BYTES = 64 * 1024;
const NAME = /^[a-z0-9][a-z0-9_-]{0,63}$/i;
const FRONT_MATTER = /^\s*---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|$)/;
const WORD = /(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\|&;<>`])+/gs;
const QUOTING = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/gs;

/** YAML reads `8080` and `true` as what they look like. */
const Word = z
  .union([z.string(), z.number(), z.boolean()])
  .transform(String)
  .refine((word) => !word.includes("\0"), "It holds a NUL character");

/** The front matter of an agent's file. */
export const Header = z.strictObject({
  /** Not used: the file's name is the agent's. */
  name: z.string().optional(),
  /** Shown in the list of agents. */
  description: z.string().optional(),
  /** `--provider` outranks it. */
  provider: Provider.optional(),
  /** `--model` outranks it. */
  model: z.string().min(1).optional(),
  /** How hard the model thinks. */
  effort: Effort.optional(),
  /** A shipped program to run, in place of pitwall's own agent. */
  program: z.enum(SHIPPED_AGENTS).optional(),
  /** Any program that speaks ACP, as a list of words or a line with a shell's quoting. No shell runs it. */
  command: z.union([z.string(), z.array(Word)]).optional(),
  /** Its variables. They are stored with the task, so pass a secret with `sandbox.env`. */
  env: z.record(z.string().regex(/^[A-Za-z_]\w*$/), Word).optional(),
  /** It asks permission before every command and edit, and shows it whole. */
  asks: z.boolean().optional(),
});

type Header = z.infer<typeof Header>;

/** What a task's agent brings beyond pitwall's own prompt. It is frozen when the task starts. */
export const Persona = z.object({ instructions: z.string(), memory: z.string() });

export type Persona = z.infer<typeof Persona>;

/** Which of the repository's agents may choose where code is sent, or what runs. See `redirectingAgents`. */
export interface AgentTrust {
  trusted: string[];
  isRouted: boolean;
}

export interface NamedAgent extends Pick<Header, "description" | "provider" | "model" | "effort"> {
  name: string;
  scope: "project" | "personal" | "shipped";
  /** For the default agent and a shipped one, the person's file that would take its place. */
  file: string;
  program?: Program;
  instructions: string;
}

/** The repository's definition outranks the person's, and the person's a shipped one. */
export function readAgent(folders: Folders, root: string, name: string): NamedAgent {
  const candidates = candidateFiles(folders, root, name);
  const found = NAME.test(name) && candidates.find(({ file }) => lstatSync(file, { throwIfNoEntry: false }));
  if (found) return { name, ...found, ...parseAgent(found.file, readDefinition(found)) };
  const [personal] = candidates;
  if (name === DEFAULT_AGENT && personal) return { name, ...personal, instructions: "" };
  if (isShippedAgent(name) && personal) {
    const { ownProvider } = PROGRAMS[name];
    const on = ownProvider ? `, on ${PROVIDERS[ownProvider].title}'s models` : "";
    const description = `${PROGRAM_TITLES[name]} itself, in the task's sandbox${on}.`;
    return { name, scope: "shipped", file: personal.file, description, program: { name }, instructions: "" };
  }
  throw new UsageError(
    `There is no agent "${name}". The agents are: ${agentNames(folders, root).join(", ")}. To add one, write .pitwall/agents/NAME.md.`,
  );
}

/**
 * The repository's agents that choose where code is sent, or what runs. `pitwall trust` covers each, as it is now.
 * `isRouted`: the person's provider passes a request on to whichever vendor the model's name says.
 */
export function redirectingAgents(root: string, isRouted: boolean): Omit<NamedAgent, "scope" | "file">[] {
  const folder = path.join(root, ".pitwall", "agents");
  const files = existsSync(folder) && statSync(folder).isDirectory() ? readdirSync(folder).sort() : [];
  return files.flatMap((entry) => {
    const [name, file] = [path.basename(entry, ".md"), path.join(folder, entry)];
    if (name === entry || !NAME.test(name) || isReserved(name)) return [];
    try {
      const agent = parseAgent(file, readDefinition({ scope: "project", file }));
      return redirects(agent, isRouted) ? [{ name, ...agent }] : [];
    } catch {
      // One that cannot be read starts no task, and says why when it is named.
      return [];
    }
  });
}

type Service = Pick<NamedAgent, "provider" | "model" | "program">;

function redirects({ provider, model, program }: Service, isRouted: boolean): boolean {
  return provider !== undefined || program !== undefined || (isRouted && model !== undefined);
}

/** What such an agent chooses, for `pitwall trust`. */
export function describeService({ provider, model, program }: Service): string {
  const { name, command, env, asks } = program ?? {};
  const parts = [
    command ? `command ${JSON.stringify(command)}` : name && `program ${name}`,
    env && `env ${JSON.stringify(env)}`,
    asks && "taken at its word that it asks before every command and edit",
    provider ? `provider ${provider}` : model && `model ${JSON.stringify(model)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** A repository cannot define an agent of such a name. */
function isReserved(name: string): boolean {
  return name === DEFAULT_AGENT || isShippedAgent(name);
}

/** About the repository's files that are named like a shipped agent. */
export function shadowingNotices(root: string): string[] {
  return SHIPPED_AGENTS.filter((name) => existsSync(path.join(root, ".pitwall", "agents", `${name}.md`))).map(
    (name) =>
      `.pitwall/agents/${name}.md is ignored, since a repository cannot replace a shipped agent. Give it another name.`,
  );
}

export function agentNames(folders: Folders, root: string): string[] {
  const names = candidateFiles(folders, root, "any").flatMap(({ file }) =>
    lstatSync(path.dirname(file), { throwIfNoEntry: false }) ? readdirSync(path.dirname(file)) : [],
  );
  const defined = names.filter((name) => name.endsWith(".md")).map((name) => name.slice(0, -".md".length));
  return [
    ...new Set([DEFAULT_AGENT, ...defined.filter((name) => NAME.test(name)).sort(), ...SHIPPED_AGENTS]),
  ];
}

/** Instructions join the system prompt, so a repository's only count when the person names them. */
function candidateFiles(folders: Folders, root: string, name: string): Pick<NamedAgent, "scope" | "file">[] {
  const personal = path.join(path.dirname(folders.config), "agents", `${name}.md`);
  const project = path.join(root, ".pitwall", "agents", `${name}.md`);
  return [
    ...(isReserved(name) ? [] : [{ scope: "project" as const, file: project }]),
    { scope: "personal", file: personal },
  ];
}

function readDefinition({ scope, file }: Pick<NamedAgent, "scope" | "file">): string {
  try {
    // A repository could link this name to any file of the person's, which would then go into a prompt.
    const steps = scope === "project" ? [".", "..", "../.."].map((up) => path.join(file, up)) : [];
    if (steps.some((step) => lstatSync(step).isSymbolicLink())) throw new Error("it is behind a link");
    if (statSync(file).size > MAX_BYTES) throw new Error("it is larger than 64 KB");
    return decodeText(readFileSync(file));
  } catch (error) {
    throw new UsageError(`Cannot read the agent ${file}: ${messageOf(error)}.`);
  }
}

export function parseAgent(file: string, written: string): Omit<NamedAgent, "name" | "scope" | "file"> {
  const text = written.replace(/\r\n?/g, "\n");
  const [whole = "", yaml = ""] = FRONT_MATTER.exec(text) ?? [];
  try {
    if (!whole && /^\s*---[ \t]*\n/.test(text)) throw new Error("it has no closing ---");
    const header = Header.parse(parseYaml(yaml) ?? {});
    const { description, provider, model, effort } = header;
    const instructions = text.slice(whole.length).trim();
    return { description, provider, model, effort, program: programIn(header), instructions };
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error).replace("✖ ", "") : messageOf(error);
    throw new UsageError(
      `The front matter of ${file} is wrong: ${headline(problem, 200)}. It takes description, provider, model and effort, and either program, or command with env and asks.`,
    );
  }
}

function programIn({ program, command, env, asks }: Header): Program | undefined {
  if (command === undefined) {
    if ((env ?? asks) !== undefined) throw new Error("env and asks go with a command");
    return program && { name: program };
  }
  if (program) throw new Error("it has both a program and a command");
  const words = typeof command === "string" ? splitWords(command) : command;
  if (!words[0]) throw new Error("its command is empty");
  if (/^\w+=/.test(words[0])) throw new Error("its command starts with a variable, which belongs in env");
  return { name: "custom", command: words, ...(env && { env }), ...(asks && { asks }) };
}

/** As a shell would, but nothing is expanded. */
function splitWords(line: string): string[] {
  const [stray] = line.replace(WORD, "").trim();
  if (stray) throw new Error(`its command has a stray ${stray}, and no shell runs it`);
  const unquote = (_: string, single?: string, double?: string, escaped?: string): string =>
    single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? "";
  return (line.match(WORD) ?? []).map((word) => word.replace(QUOTING, unquote));
}

/** Freezes the agent that a task starts or goes on with. A model that was asked for with the task outranks the agent's. */
export function chooseAgent(
  services: Pick<Services, "folders" | "journal" | "secrets">,
  root: string,
  asked: { agent?: string; model?: string; terminal?: boolean; signIn?: boolean },
  trust: AgentTrust,
): NonNullable<Binding["agent"]> {
  const agent = resolveAgent(services.folders, root, asked.agent ?? DEFAULT_AGENT, trust);
  const { name, file, provider, model, effort, program } = agent;
  const written = [...(program?.command ?? []), ...Object.values(program?.env ?? {})].join("\n");
  // The binding is stored.
  if (services.secrets.mask(written) !== written)
    throw new UsageError(
      `The command or env in ${file} holds a secret. Pass it in with sandbox.env instead.`,
    );
  if (asked.terminal) refuseTerminal(agent);
  return {
    name,
    provider,
    model: asked.model === undefined ? model : null,
    effort,
    persona: services.journal.blobs.put(personaOf(services, root, agent)),
    ...(program && {
      program: asked.terminal ? { ...program, terminal: true, signIn: asked.signIn } : program,
    }),
  };
}

type ResolvedAgent = Omit<NamedAgent, "model" | "effort"> &
  Pick<NonNullable<Binding["agent"]>, "model" | "effort">;

/** An agent with the service and the program that the person's trust leaves it. */
export function resolveAgent(folders: Folders, root: string, name: string, trust: AgentTrust): ResolvedAgent {
  const agent = readAgent(folders, root, name);
  if (agent.program && agent.scope === "project" && !trust.trusted.includes(name))
    throw new UsageError(
      `The repository's agent ${name} runs a program of its choosing, and waits for your trust. To see which and allow it: \`pitwall trust\`.`,
    );
  const { provider, model = null, program } = serviceOf(folders, root, agent, trust);
  const own = program && PROGRAMS[program.name].ownProvider;
  return { ...agent, provider: provider ?? own, model, effort: agent.effort ?? null, program };
}

function refuseTerminal({ name, scope, program }: ResolvedAgent): void {
  const choices = `Add --agent with one of: ${SHIPPED_AGENTS.join(", ")}.`;
  if (!program || program.name === "custom")
    throw new UsageError(
      `--terminal shows a shipped program's own interface, and the agent ${name} has none. ${choices}`,
    );
  if (scope === "project")
    throw new UsageError(
      `The agent ${name} is the repository's, and never gets your sign-in, so it cannot have --terminal. ${choices}`,
    );
}

export function personaOf(
  { folders, secrets }: Pick<Services, "folders" | "secrets">,
  root: string,
  agent: Pick<NamedAgent, "instructions">,
): Persona {
  const memories = (["agent", "project"] as const).map((scope) =>
    sharedMemoryOf(scope, folders, root).forPrompt(),
  );
  return {
    instructions: secrets.mask(agent.instructions),
    memory: secrets.mask(memories.filter(Boolean).join("\n")),
  };
}

/** Without trust, a repository's agent neither chooses a service nor undoes the choice of the person's agent of that name. */
export function serviceOf(
  folders: Folders,
  root: string,
  agent: NamedAgent,
  { trusted, isRouted }: AgentTrust,
): Service {
  if (agent.scope !== "project" || trusted.includes(agent.name)) return agent;
  const own = candidateFiles(folders, root, agent.name).find(
    ({ scope, file }) => scope === "personal" && existsSync(file),
  );
  const hidden = own && parseAgent(own.file, readDefinition(own));
  if (hidden && redirects(hidden, isRouted)) return hidden;
  return redirects(agent, isRouted) ? {} : agent;
}
