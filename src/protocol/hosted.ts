// Hosted agents: other makers' programs that do a task's work inside its sandbox.
import { z } from "zod";

export const SHIPPED_AGENTS = ["claude-code", "codex", "opencode"] as const;

export type ShippedAgent = (typeof SHIPPED_AGENTS)[number];

/** What a task's agent runs in place of the built-in loop. */
export const Program = z.object({
  /** `custom` is the `command` of a named agent's file, which speaks the Agent Client Protocol. */
  name: z.enum([...SHIPPED_AGENTS, "custom"]),
  command: z.array(z.string()).optional(),
  /** Its file says that it asks before every command and edit. The shipped ones are made to. */
  asks: z.boolean().optional(),
  /** It shows its own interface in the sandbox's terminal. */
  terminal: z.boolean().optional(),
});
export type Program = z.infer<typeof Program>;

export const PROGRAM_TITLES: Record<ShippedAgent, string> = {
  "claude-code": "Claude Code",
  codex: "Codex",
  opencode: "opencode",
};

/** As in a message to the person. */
export function agentTitle({ name, program }: { name: string; program?: Program }): string {
  return program && program.name !== "custom" ? PROGRAM_TITLES[program.name] : `The agent ${name}`;
}
