import { z } from "zod";
import { SHIPPED_AGENTS } from "../hosted.ts";

// Commands about agents that show their own interface.

export const TERMINAL_COMMANDS = {
  /** For a client to show before it starts or hands over a task with `terminal`. By default, for that task's agent. */
  "terminal.notice": z.object({ agent: z.string().optional(), task: z.string().max(1000).optional() }),
  /** Pauses the tasks that are using the program's sign-in, and deletes it. */
  "terminal.signOut": z.object({
    agent: z.enum(SHIPPED_AGENTS, `Only these have a sign-in: ${SHIPPED_AGENTS.join(", ")}.`),
  }),
};

export interface TerminalResults {
  /** Null after the first use. */
  "terminal.notice": string | null;
  "terminal.signOut": { summary: string; notices: string[] };
}
