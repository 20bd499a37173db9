// Hosted agents: other makers' programs that do a task's work inside its sandbox.
import { z } from "zod";
import { PROVIDER_NAMES, type ProviderName } from "./providers.ts";

/** The agent of a task that names none. */
export const DEFAULT_AGENT = "default";

export const SHIPPED_AGENTS = ["claude-code", "codex", "opencode"] as const;

export type ShippedAgent = (typeof SHIPPED_AGENTS)[number];

/** What a task's agent runs in place of the built-in loop. */
export const Program = z.object({
  /** `custom` is the `command` of a named agent's file, which speaks the Agent Client Protocol. */
  name: z.enum([...SHIPPED_AGENTS, "custom"]),
  command: z.array(z.string()).optional(),
  /** The variables that its file gives it. See `customLaunch`. */
  env: z.record(z.string(), z.string()).optional(),
  /** Its file says that it asks before every command and edit. The shipped ones are made to. */
  asks: z.boolean().optional(),
  /** It shows its own interface in the sandbox's terminal. */
  terminal: z.boolean().optional(),
  /** There it uses its own sign-in, and not the gateway. */
  signIn: z.boolean().optional(),
});
export type Program = z.infer<typeof Program>;

/** An agent that could take a task over, with the provider that it would need to be told. */
export const Successor = z.object({ agent: z.string(), provider: z.enum(PROVIDER_NAMES).optional() });
export type Successor = z.infer<typeof Successor>;

export const PROGRAM_TITLES: Record<ShippedAgent, string> = {
  "claude-code": "Claude Code",
  codex: "Codex",
  opencode: "opencode",
};

interface ProgramFacts {
  /** Those whose API it speaks, through the gateway. */
  providers: ProviderName[];
  /** Its maker's, which it uses whatever the config names. */
  ownProvider?: ProviderName;
}

/** By the gateway. */
const SERVED: ProviderName[] = ["anthropic", "openai", "openai-compatible", "openrouter"];

export const PROGRAMS: Record<Program["name"], ProgramFacts> = {
  "claude-code": { providers: ["anthropic"], ownProvider: "anthropic" },
  codex: { providers: ["openai"], ownProvider: "openai" },
  opencode: { providers: SERVED },
  custom: { providers: SERVED },
};

export function isShippedAgent(name: string): name is ShippedAgent {
  return Object.hasOwn(PROGRAM_TITLES, name);
}

/** A binding from before there were named agents has none. */
export function agentNameOf({ agent }: { agent?: { name: string } }): string {
  return agent?.name ?? DEFAULT_AGENT;
}

/** A custom agent's command and variables. It is given three of pitwall's, which both may name as `${NAME}`. */
export function customLaunch(
  { command = [], env = {} }: Program,
  gateway: { url: string; key: string },
  model: string,
): { command: string[]; env: Record<string, string> } {
  const given = { PITWALL_MODEL_URL: gateway.url, PITWALL_MODEL_KEY: gateway.key, PITWALL_MODEL: model };
  const fill = (text: string): string =>
    Object.entries(given).reduce(
      (filled, [name, value]) => filled.replaceAll(`\${${name}}`, () => value),
      text,
    );
  const own = Object.entries(env).map(([name, value]) => [name, fill(value)] as const);
  return { command: command.map(fill), env: { ...given, ...Object.fromEntries(own) } };
}

/** As in a message to the person. */
export function agentTitle(
  { name, program }: { name: string; program?: Program },
  startsSentence = true,
): string {
  if (program && program.name !== "custom") return PROGRAM_TITLES[program.name];
  if (name === DEFAULT_AGENT && !program) return "pitwall's own agent";
  return `${startsSentence ? "The" : "the"} agent ${name}`;
}
