// Named agents: Markdown files with instructions, and a provider, model and effort of their own.
import { existsSync, lstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { parse as parseYaml } from "yaml";
import { z } from "zod";
import { DEFAULT_AGENT } from "../../protocol/commands/agents.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import { headline } from "../../protocol/text.ts";
import { type Binding, Effort, Provider } from "../../protocol/values.ts";
import { decodeText } from "../base/encoding.ts";
import type { Folders } from "../base/folders.ts";
import { sharedMemoryOf } from "./memory-file.ts";
import type { Services } from "./services.ts";

const MAX_BYTES = 64 * 1024;
const NAME = /^[a-z0-9][a-z0-9_-]{0,63}$/i;
const FRONT_MATTER = /^\s*---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|$)/;

const Header = z.strictObject({
  name: z.string().optional(),
  description: z.string().optional(),
  provider: Provider.optional(),
  model: z.string().min(1).optional(),
  effort: Effort.optional(),
});

/** What a task's agent brings beyond pitwall's own prompt. It is frozen when the task starts. */
export const Persona = z.object({ instructions: z.string(), memory: z.string() });

export type Persona = z.infer<typeof Persona>;

/** Which of the repository's agents may choose where code is sent. See `redirectingAgents`. */
export interface AgentTrust {
  trusted: string[];
  isRouted: boolean;
}

export interface NamedAgent extends Omit<z.infer<typeof Header>, "name"> {
  name: string;
  scope: "project" | "personal";
  /** The default agent's need not exist. */
  file: string;
  instructions: string;
}

/** The repository's definition outranks the person's. */
export function readAgent(folders: Folders, root: string, name: string): NamedAgent {
  const candidates = candidateFiles(folders, root, name);
  const found = NAME.test(name) && candidates.find(({ file }) => lstatSync(file, { throwIfNoEntry: false }));
  if (found) return { name, ...found, ...parseAgent(found.file, readDefinition(found)) };
  const [personal] = candidates;
  if (name === DEFAULT_AGENT && personal) return { name, ...personal, instructions: "" };
  throw new UsageError(
    `There is no agent "${name}". The agents are: ${agentNames(folders, root).join(", ")}. To add one, write .pitwall/agents/NAME.md.`,
  );
}

/**
 * The repository's agents that choose where code is sent. `pitwall trust` covers each, as it is now. `isRouted`: the
 * person's provider passes a request on to whichever vendor the model's name says.
 */
export function redirectingAgents(root: string, isRouted: boolean): Omit<NamedAgent, "scope" | "file">[] {
  const folder = path.join(root, ".pitwall", "agents");
  const files = existsSync(folder) && statSync(folder).isDirectory() ? readdirSync(folder).sort() : [];
  return files.flatMap((entry) => {
    const [name, file] = [path.basename(entry, ".md"), path.join(folder, entry)];
    if (name === entry || !NAME.test(name) || name === DEFAULT_AGENT) return [];
    try {
      const agent = parseAgent(file, readDefinition({ scope: "project", file }));
      return redirects(agent, isRouted) ? [{ name, ...agent }] : [];
    } catch {
      // One that cannot be read starts no task, and says why when it is named.
      return [];
    }
  });
}

function redirects({ provider, model }: Pick<NamedAgent, "provider" | "model">, isRouted: boolean): boolean {
  return provider !== undefined || (isRouted && model !== undefined);
}

export function agentNames(folders: Folders, root: string): string[] {
  const names = candidateFiles(folders, root, "any").flatMap(({ file }) =>
    lstatSync(path.dirname(file), { throwIfNoEntry: false }) ? readdirSync(path.dirname(file)) : [],
  );
  const defined = names.filter((name) => name.endsWith(".md")).map((name) => name.slice(0, -".md".length));
  return [...new Set([DEFAULT_AGENT, ...defined.filter((name) => NAME.test(name)).sort()])];
}

/** Instructions join the system prompt, so a repository's only count when the person names them. */
function candidateFiles(folders: Folders, root: string, name: string): Pick<NamedAgent, "scope" | "file">[] {
  const personal = path.join(path.dirname(folders.config), "agents", `${name}.md`);
  const project = path.join(root, ".pitwall", "agents", `${name}.md`);
  return [
    ...(name === DEFAULT_AGENT ? [] : [{ scope: "project" as const, file: project }]),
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
    const { description, provider, model, effort } = Header.parse(parseYaml(yaml) ?? {});
    return { description, provider, model, effort, instructions: text.slice(whole.length).trim() };
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error).replace("✖ ", "") : messageOf(error);
    throw new UsageError(
      `The front matter of ${file} is wrong: ${headline(problem, 200)}. It takes description, provider, model and effort.`,
    );
  }
}

/** Freezes the agent of a new task. A model that was asked for with the task outranks the agent's. */
export function chooseAgent(
  services: Pick<Services, "folders" | "journal" | "secrets">,
  root: string,
  asked: { agent?: string; model?: string },
  trust: AgentTrust,
): Binding["agent"] {
  const agent = readAgent(services.folders, root, asked.agent ?? DEFAULT_AGENT);
  const { provider, model = null } = serviceOf(services.folders, root, agent, trust);
  return {
    name: agent.name,
    provider,
    model: asked.model === undefined ? model : null,
    effort: agent.effort ?? null,
    persona: services.journal.blobs.put(personaOf(services, root, agent)),
  };
}

export function personaOf(
  { folders, secrets }: Pick<Services, "folders" | "secrets">,
  root: string,
  agent: NamedAgent,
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
): Pick<NamedAgent, "provider" | "model"> {
  if (agent.scope === "personal" || trusted.includes(agent.name)) return agent;
  const own = candidateFiles(folders, root, agent.name).find(
    ({ scope, file }) => scope === "personal" && existsSync(file),
  );
  const hidden = own && parseAgent(own.file, readDefinition(own));
  if (hidden && redirects(hidden, isRouted)) return hidden;
  return redirects(agent, isRouted) ? {} : agent;
}
